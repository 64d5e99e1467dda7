"""How the package's files depend on one another, and on other libraries' internals."""

import configparser
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = "optmdp", "models", "solvers"
SOURCES = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")]


def test_no_file_imports_itself_through_others():
    """Imports inside functions count, and so do those for type checking."""
    graph = grimp.build_graph("optmdp", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "optmdp.models.contract" in imports
    TopologicalSorter(imports).prepare()


def test_every_package_is_installed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {file.parent.relative_to(ROOT).parts for file in SOURCES if file.stem == "__init__"}
    names = {".".join(parts if parts[0] == "optmdp" else ("optmdp", *parts)) for parts in found}
    assert names == set(setup["options"]["packages"].split())


@pytest.mark.parametrize(
    ("private", "home"),
    [
        (r"numba\.core\.(caching|runtime)|\._cache = ", "optmdp/compiled.py"),
        (r"cgutils", "solvers/native/logdet/padded_rows.py"),
        (r"_getvalue|populate_array|\.nrt\.", "models/logdet/kernels/simd.py"),
        (
            r"cvxpy\.reductions|save_value",
            "solvers/cvxpy_internals.py",
        ),
        (r"_solver_model|capture_output_lock|pyomo\.contrib", "solvers/pyomo_backend.py"),
        (r"joblib\.externals", "optmdp/processes.py"),
    ],
)
def test_each_private_interface_is_used_in_one_file(private, home):
    users = [file for file in SOURCES if re.search(private, file.read_text("utf-8"))]
    assert users == [ROOT / home]


def test_the_private_names_that_would_fail_in_silence_are_still_there():
    import numba
    from numba.core.caching import FunctionCache
    from pyomo.common import dependencies

    assert hasattr(numba.njit(lambda: 0), "_cache")
    assert hasattr(FunctionCache, "_load_overload")
    assert hasattr(dependencies, "capture_output_lock")


@pytest.mark.parametrize("links", ["as text files", "left out"])
def test_a_checkout_without_symbolic_links_imports(tmp_path, links):
    for folder in FOLDERS:
        skipped = shutil.ignore_patterns("__pycache__", "models", "solvers")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=skipped)
    for folder in FOLDERS[1:] if links == "as text files" else []:
        (tmp_path / "optmdp" / folder).write_text(f"../{folder}")
    script = "import optmdp.solvers, optmdp.models as m; print(m.__file__)"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert Path(found.strip()) == tmp_path / "models" / "__init__.py"
