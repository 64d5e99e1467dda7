"""Learners: the paper's algorithms, their rivals, and the parts that they share."""

from optmdp.errors import InputError
from optmdp.learners.base import Batch, Learner, Play, Plays, Task
from optmdp.learners.units.basis import Change
from optmdp.specs import build

__all__ = ["LEARNERS", "Batch", "Change", "Learner", "Play", "Plays", "Task", "make_learner"]

LEARNERS = {
    "logdet-ftrl": "optmdp.learners.logdet_ftrl.learner:LogdetFTRL",
    "exp-weights": "optmdp.learners.exp_weights.learner:ExpWeights",
    "tracker": "optmdp.learners.tracker.learner:Tracker",
    "uniform": "optmdp.learners.uniform:Uniform",
    "lsvi-ucb": "optmdp.learners.rivals.lsvi_ucb:LsviUcb",
    "psrl": "optmdp.learners.rivals.psrl:Psrl",
    "uob-reps": "optmdp.learners.rivals.uob_reps:UobReps",
    "dilated-bonus": "optmdp.learners.rivals.dilated_bonus:DilatedBonus",
    "log-barrier": "optmdp.learners.rivals.log_barrier:LogBarrier",
    "po-lsbe": "optmdp.learners.rivals.po_lsbe:PoLsbe",
    "glap": "optmdp.learners.rivals.glap:Glap",
}


def make_learner(spec: str | Learner) -> Learner:
    """The learner of a built-in name or a plug-in, `package.module:Class`."""
    made = build("learner", spec, LEARNERS) if isinstance(spec, str) else spec
    made = made() if isinstance(made, type) and issubclass(made, Learner) else made
    if not isinstance(made, Learner):
        raise InputError(f"a {type(made).__name__} is not a learner: subclass Learner")
    return made
