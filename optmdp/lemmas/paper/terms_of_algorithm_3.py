"""The regret of one run of Algorithm 3, split as in (20), (35) and (36)."""

from collections import Counter
from functools import partial

import numpy as np

from optmdp.arrays import Floats
from optmdp.lemmas.base import Trial
from optmdp.lemmas.paper.barrier import Barrier
from optmdp.lemmas.paper.bonuses import Bonuses, largest_bonuses
from optmdp.lemmas.paper.runs import Episode, Run, Terms, printed_algorithm, recorded_run
from optmdp.linalg.matrices import full


def measure(trial: Trial, episodes: int) -> Terms:
    """With the paper's powers of K, and factors that move the policy in a run that can be made."""
    instance, mdp, K = trial.instance, trial.instance.mdp, episodes
    d, H = mdp.dimension, mdp.horizon
    kept = Run([], [])
    learner = printed_algorithm(H, budget=K // 4, shrink=(K / 256) ** -0.25)
    run = recorded_run(trial, learner, K, partial(kept.keep, mdp))
    c, first = kept.episodes[0].constants, run.learner.task.parameters["exploration_episodes"]
    best, known = run.best_policy, kept.episodes[0].known
    reached, good = mdp.occupancy(best).sum(axis=-1), instance.occupancy_within(best, known)
    centre = _centres(trial, good)

    def expected(policy: Floats, values: Floats, states: Floats = good) -> float:
        """The sum over h of E*_h[<values(s, .), policy(. | s)> 1{all states so far are known}]."""
        return float(np.vdot(states, np.vecdot(policy, values)))

    sums: dict[str, float] = Counter()  # type: ignore[assignment]
    covariance_error, estimated_bonuses = 0.0, []
    for k, (episode, fed) in enumerate(zip(kept.episodes, kept.losses, strict=True), first):
        pi, x = episode.policy, Bonuses(instance, episode, K)
        Q, B = mdp.q_values(run.loss(k), pi), x.b + x.truth
        B_hat, fed_losses = episode.bonus(mdp.features), fed(mdp.features)
        Q_hat = fed_losses + B_hat
        terms = {
            "outside": expected(pi - best, Q, reached - good),
            "bias-1": expected(pi, Q - Q_hat),
            "bias-2": expected(best, Q_hat - Q),
            "ftrl": expected(pi - best, fed_losses),
            "bias-3": expected(pi - best, B_hat - B),
            "bonus": expected(pi - best, B),
            "error": expected(centre - best, fed_losses) / K**3,
            "start": (1 + 1 / H) * float(mdp.start @ np.vecdot(pi, B)[0]),
            "own spread": expected(pi, x.spread),
            "best spread": expected(best, x.spread),
            "own uncertainty": expected(pi, c.alpha * x.uncertainty),
            "own B": expected(pi, B),
            "best b": expected(best, x.b),
        }
        for name, term in terms.items():
            sums[name] += term
        covariance_error = max(covariance_error, _covariance_error(trial, episode, Q))
        estimated_bonuses.append(B_hat)

    rest = [k for k in range(K) if not first <= k < first + len(kept.episodes)]
    exploration = sum(run.values[k] - mdp.value(best, run.loss(k)) for k in rest)
    of_losses, penalty = d**2 * H**3 * K / (c.tau * c.beta), d * c.tau / c.eta
    of_bonuses = (d * largest_bonuses(c, H).max()) ** 2 * K / c.alpha
    stability_1 = c.eta * H**2 * sums["own spread"] / c.beta
    stability_2 = sums["own B"] / (2 * H) + of_bonuses
    at_start, theorem = c.beta * d * H * K + c.alpha * d * H + of_bonuses, d**1.5 * H**3 * K**0.75
    summands = {
        "exploration, and the last, cut epoch": (exploration, theorem),
        "outside the known states": (sums["outside"], H**3 * K**0.75),
        "bias-1": (sums["bias-1"], of_losses + sums["own spread"] / (4 * H)),
        "bias-2": (sums["bias-2"], of_losses + sums["best spread"] / (4 * H)),
        "ftrl": (sums["ftrl"], penalty + H + stability_1 + stability_2),  # (39)
        "bias-3": (sums["bias-3"], H**2 * of_bonuses + sums["own uncertainty"] / (2 * H)),
        "bonus": (sums["bonus"], at_start),
    }
    others = {
        "the regret": (run.regret, theorem),
        "the covariance's error along q": (covariance_error, d**2 * H**2 / c.tau),
        "error": (sums["error"], H),
        "stability-2": (partial(_stability, trial, kept, estimated_bonuses, good), stability_2),
        "the left side of (22)": (
            sum(sums[name] for name in ("bias-1", "bias-2", "bias-3", "ftrl")),
            of_losses + H**2 * of_bonuses + penalty + sums["best b"] + sums["own B"] / H,
        ),
        "the dilated bonus at the start": (sums["start"], at_start),
    }
    return Terms({**summands, **others}, tuple(summands), [])


def _centres(trial: Trial, good: Floats) -> Floats:
    """The policy of H_min, at the states that the comparator reaches."""
    centres = np.zeros(trial.instance.mdp.features.shape)
    for h, s in np.argwhere(good > 0):
        barrier, real = Barrier.at(trial, h, s)
        centres[h, s, real] = barrier.minimise(np.zeros((1, real.sum()))).value
    return centres


def _covariance_error(trial: Trial, episode: Episode, Q: Floats) -> float:
    """Lemma 25's left side, at its worst layer."""
    mdp, inverse = trial.instance.mdp, full(episode.sigma_inverse)
    q = mdp.features.fit(Q * mdp.features.available)
    sigma = full(mdp.features.gram(mdp.occupancy(episode.policy)))
    miss = np.linalg.solve(inverse, q[..., None])[..., 0] - np.matvec(sigma, q)
    return float(np.vecdot(miss, np.matvec(inverse, miss)).max())


def _stability(trial: Trial, run: Run, bonuses: list[Floats], good: Floats) -> float:
    policies, losses = np.stack([episode.policy for episode in run.episodes]), -np.stack(bonuses)
    total, eta = 0.0, run.episodes[0].constants.eta
    for h, s in np.argwhere(good > 0):
        barrier, real = Barrier.at(trial, h, s)
        terms = barrier.stability(policies[:, h, s, real], losses[:, h, s, real], 2 * eta).value
        total += good[h, s] * terms.sum()
    return total
