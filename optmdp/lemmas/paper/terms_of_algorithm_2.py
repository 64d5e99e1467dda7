"""The regret of one run of Algorithm 2, split as in Appendix B.3."""

import math

import numpy as np
from scipy.special import softmax

from optmdp.learners.exp_weights.learner import ExpWeights, Round
from optmdp.learners.exp_weights.linear_bandit import RESOLUTION
from optmdp.lemmas.base import Bound, Trial
from optmdp.lemmas.paper.runs import Terms, recorded_run

POLICIES = 16
GROWTH = 1.2  # EstOM runs when the data has grown by this factor


def measure(trial: Trial, episodes: int) -> Terms:
    """With the paper's constants. The comparator is the best policy of the class."""
    mdp, K = trial.instance.mdp, episodes
    d, H = mdp.dimension, mdp.horizon
    rounds: list[Round] = []
    run = recorded_run(
        trial, ExpWeights(preset="paper", policies=POLICIES, growth=GROWTH), K, rounds.append
    )
    c = rounds[0].constants
    eta, gamma = c.eta, c.gamma

    visits = np.stack([mdp.occupancy(policy) for policy in run.learner.policy_class or ()])
    true = np.stack([visits.reshape(len(visits), -1) @ run.loss(k).ravel() for k in range(K)])
    played = np.stack([seen.played for seen in rounds])  # q'
    q = (played - gamma * np.stack([seen.design for seen in rounds])) / (1 - gamma)
    estimated, bonuses = np.empty((2, *true.shape))
    for k, (seen, (play, batch)) in enumerate(zip(rounds, run.plays, strict=True)):
        # phi' M^-1 phi for each two policies, on the span of their features.
        u, values, _ = np.linalg.svd(seen.estimate.points, full_matrices=False)
        x = u[:, values > RESOLUTION * values[0]]
        products = x @ np.linalg.solve(x.T * seen.played @ x, x.T)
        estimated[k] = products[play.policy.choices[0]] * batch.losses.sum()  # type: ignore[union-attr]
        bonuses[k] = c.bonus * seen.estimate.widths + eta * products.diagonal()

    best = true.sum(axis=0).argmin()
    lead, own_bonus = q - np.eye(len(visits))[best], bonuses[:, best].sum()
    rest = d**4.5 * H**3 / eta + eta * d * H * K + d**3 * H**3 * math.sqrt(K)
    ftrl = eta * d**2 * H**4 * K + eta**3 * H**2 * K / gamma**2 + gamma * H * K
    summands = {
        f"the gap of {POLICIES} policies": (
            true[:, best].sum() - run.least_loss,
            math.sqrt(d) * H**2,
        ),
        "drawing from q'": (run.values.sum() - np.vdot(played, true), H * math.sqrt(K)),
        "John's exploration": (np.vdot(played - q, true), gamma * H * K),
        "bias": (np.vdot(lead, true - estimated), own_bonus + rest),
        "ftrl": (np.vdot(lead, estimated - bonuses), ftrl),
        "bonus": (np.vdot(lead, bonuses), rest - own_bonus),
    }
    allowed = 1 / (4 * d * H / gamma + 2 * c.bonus * H)
    others = {
        "the regret": (run.regret, math.sqrt(d**7 * H**7 * K)),
        "eta, beside the most that the proof allows": (eta, allowed),
    }
    fed = estimated - bonuses
    miss = abs(q - softmax(-eta * (fed.cumsum(axis=0) - fed), axis=1)).max()
    check = Bound("q is exponential weights on these terms", max(0, miss - 1e-4), 0, auxiliary=True)
    return Terms(summands | others, tuple(summands), [check])
