"""An MDP's arrays, as the models take them."""

from numpy.typing import ArrayLike

from optmdp.mdp.linear import MDP
from optmdp.models.best_policy.model import BestPolicy


def best_policy_model(
    mdp: MDP, losses: ArrayLike | None = None, in_class: bool = False
) -> BestPolicy:
    """The best policy, or the best in the class (5), for `losses` (H, S, A) or the MDP's own.

    An infinite MDP is taken at its finest quadrature.
    """
    mdp = mdp.finest
    return BestPolicy(
        mdp.factors,
        mdp.psi,
        mdp.start,
        mdp.losses if losses is None else losses,
        mdp.features.dense() if in_class else None,
    )
