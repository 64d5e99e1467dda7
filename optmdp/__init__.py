"""Learning in adversarial linear MDPs with bandit feedback (Liu, Wei and Zimmert, ICLR 2024)."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optmdp.errors import InputError, OptmdpError, SolveError

if TYPE_CHECKING:
    from optmdp.agent.agent import Agent
    from optmdp.agent.live import run_live
    from optmdp.agent.log import Log
    from optmdp.attacks.attack import attack
    from optmdp.checkers import check_adversary, check_learner, check_mdp
    from optmdp.episodes import Result, run
    from optmdp.experiments import load_results, run_experiment, write_report
    from optmdp.experiments.tuning.tune import tune
    from optmdp.learners.exp_weights.occupancy import estimate_occupancy
    from optmdp.lemmas import verify
    from optmdp.mdp import make_mdp
    from optmdp.mdp.policies.saved import load_policy

# `models` and `solvers` lie beside this folder, and are linked from within it. An sdist has no
# links, and Git for Windows writes them as text files.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "InputError",
    "Log",
    "OptmdpError",
    "Result",
    "SolveError",
    "attack",
    "check_adversary",
    "check_learner",
    "check_mdp",
    "estimate_occupancy",
    "load_policy",
    "load_results",
    "make_mdp",
    "run",
    "run_experiment",
    "run_live",
    "tune",
    "verify",
    "write_report",
]

# Loaded on first use, so that importing optmdp, or only its solvers, stays cheap.
_HOMES = {
    "attack": "optmdp.attacks.attack",
    "tune": "optmdp.experiments.tuning.tune",
    "estimate_occupancy": "optmdp.learners.exp_weights.occupancy",
    "load_results": "optmdp.experiments",
    "run_experiment": "optmdp.experiments",
    "verify": "optmdp.lemmas",
    "write_report": "optmdp.experiments",
    "Result": "optmdp.episodes",
    "make_mdp": "optmdp.mdp",
    "run": "optmdp.episodes",
    "Agent": "optmdp.agent.agent",
    "Log": "optmdp.agent.log",
    "load_policy": "optmdp.mdp.policies.saved",
    "run_live": "optmdp.agent.live",
    "check_adversary": "optmdp.checkers",
    "check_learner": "optmdp.checkers",
    "check_mdp": "optmdp.checkers",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"optmdp.{name}"):
        return import_module(f"optmdp.{name}")
    raise AttributeError(f"module 'optmdp' has no attribute {name!r}")
