"""The parts that the learners share. A plug-in may use them too."""

from optmdp.learners.parts.epochs import Half, play_epoch, play_whole_epoch
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.logdet_policy import LogdetPolicies
from optmdp.learners.parts.regularisers import EntropyPolicies, LogBarrierPolicies

__all__ = [
    "Backups",
    "EntropyPolicies",
    "Half",
    "History",
    "LogBarrierPolicies",
    "LogdetPolicies",
    "from_returns",
    "play_epoch",
    "play_whole_epoch",
]
