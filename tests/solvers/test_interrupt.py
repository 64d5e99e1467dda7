"""Some solvers catch Ctrl-C themselves. It must still stop the caller."""

import signal
import subprocess
import sys
import threading
import time

import pytest

# Each solve would take minutes: SCS is badly scaled, and the others split a market.
SCRIPT = """
import signal, sys
import numpy as np, pyomo.environ as pyo
from optmdp.models import Form, Language, OptimalDesign, Program
from optmdp.solvers import solve

def market_split():
    shares = np.random.default_rng(0).integers(100, size=(6, 50)).tolist()
    model = pyo.ConcreteModel()
    model.x, model.halves = pyo.Var(range(50), domain=pyo.Binary), pyo.ConstraintList()
    for row in shares:
        model.halves.add(sum(w * model.x[j] for j, w in enumerate(row)) == sum(row) // 2)
    model.objective = pyo.Objective(expr=model.x[0])
    return model

class Split(OptimalDesign):
    forms = (Form("integer", Language.PYOMO),)

    def solve_with(self, form, solve, accuracy):
        solve(Program(market_split, (), {}))

signal.signal(signal.SIGINT, signal.default_int_handler)
solver, points = sys.argv[1], np.random.default_rng(0).random((30, 4))
model = (OptimalDesign if solver.startswith("scs") else Split)(points)
solve(model, solver, time_limit=0.05, throw=False)
print("ready", flush=True)
try:
    solve(model, solver, throw=False)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
@pytest.mark.parametrize(
    "solver", ["scs:scale=1e6,adaptive_scale=false,max_iters=1e8", "highs", "scip"]
)
@pytest.mark.long
def test_ctrl_c_stops_a_solve(solver):
    command = [sys.executable, "-c", SCRIPT, solver]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(30, child.kill)
        watchdog.start()
        assert child.stdout.readline() == "ready\n"
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        assert child.wait() == 130
        watchdog.cancel()
