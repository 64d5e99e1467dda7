"""The belief that any loss may have jumped since it was last seen, and the bonus for that."""

import math

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Task
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.kalman import condition
from optmdp.learners.tracker.stakes import Stakes
from optmdp.learners.units.basis import Basis, Change, Kept
from optmdp.linalg.matrices import product

UNSEEN = 5.0  # the hazard of a direction that was never seen
LEFT = 1e-4  # the units of bonus that a look leaves
ROUNDING = 1e-12  # so small a part of a feature does not count as a look


class Jumps:
    """A jump may take a loss to one unit below the least. On a table, a pair's bonus is what it
    would gain by that, times the number of jumps expected since it was last seen:

        (unit + the pair's excess) * hazard

    The hazard grows at a rate that falls like 1 / sqrt(k). So every pair is tried again by the time
    its hazard is about 1, however dear it is, and those tries cost O(sqrt(K)) in all. A surprise
    shows that one loss has jumped, and adds its size in units, up to UNSEEN, to the hazard of all.

    On any features the bonus is phi' B phi. With the hazard, each block of B (L, d, k) grows by
    unit I + e e' / |e|, for the excess vector e. A look shrinks B as an exact observation would
    shrink a covariance.

    With a context, the losses of an action jump together: each block counts as one pair of a table,
    whose excess is that of its intercept.
    """

    def __init__(self, task: Task, width: int, rate: float) -> None:
        layers, blocks = 1 if task.shared_losses else task.horizon, task.dimension // width
        self._stride = width if task.context else 1  # between the coordinates that it believes in
        self._basis = Basis() if task.context else task.basis  # no refit moves an intercept
        self._identity = np.tile(np.eye(width // self._stride), (layers, blocks, 1))
        self._rate = rate / (layers * task.dimension)
        self._unseen = self._basis.keep(self._identity, Change.bonus)  # a projection
        self._gains = self._basis.keep(0 * self._identity, Change.bonus)  # B

    def unseen(self) -> Kept[Floats]:
        """The projection on the directions that no loss has been seen in, up to now."""
        return self._basis.keep(self._unseen.value, Change.bonus)

    def familiar(self, evidence: Evidence, then: Kept[Floats] | None = None) -> Bools:
        """Whether each observation lies mostly outside the directions that are or were unseen."""
        return _along((then or self._unseen).value, *self._looks(evidence)) < 0.5

    def bonus(self, stakes: Stakes) -> Floats:
        """B, with the bonus for what was never seen."""
        return self._gains.value + UNSEEN * self._gains_within(self._unseen.value, stakes)

    def update(
        self, evidence: Evidence, surprises: Floats, stakes: Stakes, episodes: int, k: int
    ) -> None:
        """After some episodes, which end with number k."""
        looks, unit = self._looks(evidence), stakes.unit
        unforeseen = surprises - 2 * _along(self._gains.value, *looks)
        hazard = min(unforeseen.max(initial=0) / unit, UNSEEN)
        # A look can cost a whole path, which the bonus must come to outweigh.
        hazard += self._rate * stakes.path * episodes / math.sqrt(k)
        growth = hazard * self._gains_within(self._identity, stakes)
        self._gains.value = _cleared(self._gains.value, *looks, LEFT * unit) + growth
        self._unseen.value = _cleared(self._unseen.value, *looks, ROUNDING)

    def _looks(self, evidence: Evidence) -> tuple[Ints, Floats]:
        rows = evidence.rows if self._stride == 1 else np.ones((len(evidence.rows), 1))
        return evidence.blocks, rows

    def _gains_within(self, projection: Floats, stakes: Stakes) -> Floats:
        """unit P + e e' / |e| in each block, where e is P times the excess vector."""
        excess = stakes.excess[:, self._stride - 1 :: self._stride]
        e = product(projection, excess).reshape(-1, projection.shape[2], 1)
        own = e * e.mT / (np.sqrt(e.mT @ e) + 1e-300)
        return np.asarray(stakes.unit * projection + own.reshape(projection.shape))


@kernel
def _along(matrices: Floats, blocks: Ints, rows: Floats) -> Floats:
    """r' M r / r' r for each row r, with the matrix M of its block."""
    count, width = rows.shape
    squares, forms = matrices.reshape(-1, width, width), np.empty(count)
    for n in range(count):
        form = size = 0.0
        for i in range(width):
            size += rows[n, i] ** 2
            for j in range(width):
                form += rows[n, i] * squares[blocks[n], i, j] * rows[n, j]
        forms[n] = form / size
    return forms


@kernel
def _cleared(matrices: Floats, blocks: Ints, rows: Floats, noise: float) -> Floats:
    """The matrices, as covariances, after an observation along each row."""
    after, width = matrices.copy(), rows.shape[1]
    squares, gain = after.reshape(-1, width, width), np.empty(width)
    for n in range(len(rows)):
        condition(squares[blocks[n]], rows[n], noise, gain)
    return after
