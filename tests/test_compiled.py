import os
import subprocess
import sys

KERNEL = "from optmdp.compiled import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_cached_kernel_is_renewed_when_one_that_it_calls_changes(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import one", "two", "2 * one()"))

    def result(value):
        (tmp_path / "inner.py").write_text(KERNEL.format("", "one", value))
        script = "from outer import two; print(two(), sum(two.stats.cache_hits.values()))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [result(1), result(1), result(10)] == [["2", "0"], ["2", "1"], ["20", "0"]]


def call_one(folder, **environment):
    script = "from inner import one; print(one(), sum(one.stats.cache_hits.values()))"
    command, environment = [sys.executable, "-B", "-c", script], os.environ | environment
    return subprocess.check_output(command, cwd=folder, text=True, env=environment).split()


def test_empty_cache_files_are_replaced(tmp_path):
    (tmp_path / "inner.py").write_text(KERNEL.format("", "one", 1))
    call_one(tmp_path, NUMBA_CACHE_DIR="cache")
    for file in tmp_path.glob("cache/**/*.nb?"):
        file.write_bytes(b"")
    assert [call_one(tmp_path, NUMBA_CACHE_DIR="cache") for _ in "12"] == [["1", "0"], ["1", "1"]]


def test_kernels_run_with_nowhere_to_write_a_cache(tmp_path):
    (tmp_path / "inner.py").write_text(KERNEL.format("", "one", 1))
    (tmp_path / "__pycache__").touch()  # no folder can be made in a file, even by root
    nowhere = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "inner.py")
    )
    assert call_one(tmp_path, **nowhere) == ["1", "0"]


def test_the_native_step_runs_without_compilation():
    script = """if True:
        import numpy as np
        from optmdp.models import LogdetStep
        from optmdp.solvers import solve

        rng = np.random.default_rng(0)
        for shape in [(9,), (33, 5)]:
            solve(LogdetStep.from_costs(rng.normal(size=(*shape, 2)), rng.random(shape)), "native")
    """
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-W", "error", "-c", script], env=environment, check=True)
