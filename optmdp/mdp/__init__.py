"""MDPs: their features and factored transitions, exact planning, and where they come from."""

from typing import TYPE_CHECKING

import lazy_loader

from optmdp.linalg.features import Features
from optmdp.mdp.catalogue import make_mdp
from optmdp.mdp.diagnostics import describe, misspecification
from optmdp.mdp.factored import from_arrays
from optmdp.mdp.importers.toolbox import from_table
from optmdp.mdp.linear import MDP, LinearMDP
from optmdp.mdp.policies.policy import Mixture, Policy, greedy_policy, uniform_policy
from optmdp.mdp.simulator import Simulator

if TYPE_CHECKING:
    from optmdp.mdp.importers.toy_text import from_gymnasium

__all__ = [
    "MDP",
    "Features",
    "LinearMDP",
    "Mixture",
    "Policy",
    "Simulator",
    "describe",
    "from_arrays",
    "from_gymnasium",
    "from_table",
    "greedy_policy",
    "make_mdp",
    "misspecification",
    "uniform_policy",
]

# Gymnasium is slow to import.
__getattr__, *_ = lazy_loader.attach(__name__, [], {"importers.toy_text": ["from_gymnasium"]})
