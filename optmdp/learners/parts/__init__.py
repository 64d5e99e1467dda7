"""The parts that the learners share. A plug-in may use them too."""

from optmdp.learners.parts.epochs import Half, play_epoch, play_whole_epoch
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies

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
