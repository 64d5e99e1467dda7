"""The loss vectors from which attacks are made. All are valid, and so is any blend of them."""

from collections.abc import Sequence

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.errors import OptmdpError
from optmdp.mdp import MDP, Policy, uniform_policy
from optmdp.mdp.factored import constant_vector
from optmdp.mdp.loss_range import UNIT, LossRange

TARGETS = 6  # policies for the corners to favour
_ROWS = 256  # pairs that join a linear program at a time


class Palette:
    """Corners of the set {theta: low <= phi(s, a)' theta_h <= high at every pair}.

    The range is that of the MDP's own loss and decoy. A vector is (H, d), or (1, d) if `shared`,
    which keeps all layers alike. `targets` has the four corners of a `Level` for each of a few
    target policies, whose mean features are `means`, and then for the MDP's own loss.
    """

    def __init__(self, mdp: MDP, shared: bool, rng: np.random.Generator) -> None:
        finest, self._finite, self.shared = mdp.finest, mdp.quadratures()[0], shared
        self._table = table = finest.features
        own = _own_losses(mdp)
        self.layers = 1 if self.shared else finest.horizon
        if own:
            ranges = [LossRange.of(finest.factors, vectors) for vectors in own]
            self.range = LossRange(float(np.min(ranges)), float(np.max(ranges)))
        else:  # without a constant loss, nothing but 0 may fit in [0, 1]
            self.range = UNIT if constant_vector(table).any(axis=1).all() else LossRange(-1, 1)
        sums = table.values.sum(axis=-1)[table.available]
        self._averages = table.values.min() >= 0 and np.allclose(sums, 1, rtol=0, atol=1e-12)

        self.uniform = self.mean_features([uniform_policy()], np.zeros(1, np.int64))
        self.low, self.high = self._corner(-self.uniform), self._corner(self.uniform)
        self.means = self._means(rng, [self._finite.factors.dot(vectors) for vectors in own])
        self.targets = [
            self.between(self._corner(self.uniform - mean), self._corner(mean - self.uniform))
            for mean in self.means
        ]
        self.has_own = bool(own) and table is finest.factors
        if self.has_own:
            self.targets.append(self.between(own[0][: self.layers], own[-1][: self.layers]))

    def between(self, favouring: Floats, opposing: Floats) -> Floats:
        """The corners of a `Level`, from a vector that favours its target and one that does not."""
        return np.array([[self.low, favouring], [opposing, self.high]])

    def mean_features(self, policies: Sequence[Policy], choices: Ints) -> Floats:
        """The mean over episodes of m, where <m, theta> is the expected loss of one's policy."""
        shares = np.bincount(choices, minlength=len(policies)) / len(choices)
        visits = sum(w * self._finite.occupancy(p) for w, p in zip(shares, policies, strict=True))
        return self._mean(np.asarray(visits))

    def fitted(self, losses: Floats) -> Floats:
        """The vector that gives these linear losses (H, S, A)."""
        return self._table.fit(losses)[: self.layers]

    def _mean(self, occupancy: Floats) -> Floats:
        mean = self._finite.features.sum(occupancy)
        return mean.sum(axis=0, keepdims=True) if self.shared else mean

    def _means(self, rng: np.random.Generator, own: list[Floats]) -> list[Floats]:
        """The mean features of the best policies for the own losses, and for random ones.

        Every other random loss is a reward divided by the uniform policy's chance of the pair,
        so that its best policy goes where a learner seldom looks.
        """
        finite, shape = self._finite, self._finite.features.shape
        chances = finite.occupancy(uniform_policy()).clip(1e-12)
        drawn = [-rng.random(shape) / (1 if turn % 2 else chances) for turn in range(3 * TARGETS)]
        means = [self._mean(finite.occupancy(finite.plan(losses)[0])) for losses in own + drawn]
        return list({mean.tobytes(): mean for mean in means}.values())[:TARGETS]

    def _corner(self, direction: Floats) -> Floats:
        """The valid theta of greatest <direction, theta>."""
        if self._averages:  # then any vector of numbers in the range is valid
            ties = 1e-12 * abs(direction).max()
            return np.where(direction >= -ties * direction.any(), self.range.high, self.range.low)
        table = self._table
        layers = (table[h].dense()[table.available[h]] for h in range(self.layers))
        pairs = zip(layers, direction, strict=True)
        return np.array([_furthest(phi, along, self.range) for phi, along in pairs])


def shares_its_loss(mdp: MDP) -> bool:
    """Whether the layers have one table and one own loss, which built-in adversaries keep alike."""
    return mdp.shared_transitions and all((each == each[0]).all() for each in _own_losses(mdp))


def _own_losses(mdp: MDP) -> list[Floats]:
    return [vectors for vectors in (mdp.finest.theta, mdp.finest.decoy) if vectors is not None]


def _furthest(phi: Floats, direction: Floats, limits: LossRange) -> Floats:
    """max <direction, theta> subject to low <= phi theta <= high, for phi (n, d).

    It is solved in an orthonormal basis, with the rows brought in as they are violated.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    units = abs(phi).max(axis=0).clip(1e-300)
    basis, sizes, rotation = np.linalg.svd(phi / units, full_matrices=False)
    rank = int((sizes > 1e-10 * sizes[0]).sum())
    if rank == 0:
        return np.zeros(len(direction))
    size, root = max(map(abs, limits)) or 1.0, len(phi) ** 0.5
    basis, back = basis[:, :rank] * root, rotation[:rank].T / sizes[:rank] * root / units[:, None]
    low, high, gain = limits.low / size, limits.high / size, direction @ back
    rows = np.arange(0, len(phi), 1 + len(phi) // _ROWS)
    while True:
        inside = LinearConstraint(basis[rows], low, high)
        found = milp(-gain / (abs(gain).max() or 1), constraints=inside, bounds=Bounds(-1, 1))
        if found.x is None:
            raise OptmdpError(f"found no loss vector within {tuple(limits)}: {found.message}")
        excess = abs(basis @ found.x - (low + high) / 2) - (high - low) / 2
        excess[rows] = 0
        if excess.max() <= 1e-9:
            return np.asarray(size * back @ found.x)
        rows = np.union1d(rows, excess.argsort()[-_ROWS:])
