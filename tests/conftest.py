import gc
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

# The tests run in parallel on small matrices, where BLAS threads only get in the way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Each full collection walks all of Numba, CVXPY and Pyomo, so they are made rare.
gc.set_threshold(50_000, 20, 100)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture
def cli(capsys):
    """Call the command line in this process."""
    from optmdp.cli import main

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return call


@pytest.fixture
def public_mdps():
    """A folder of published transition tables, which the project does not ship."""
    folder = Path(__file__).parents[2] / "shared" / "data" / "mdps"
    if not folder.is_dir():
        pytest.skip("the public MDP tables are not beside this checkout")
    return folder
