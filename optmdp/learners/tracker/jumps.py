"""The belief that any loss may have jumped since it was last seen, and the bonus for that."""

import math

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Task
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.kalman import VAGUE, condition
from optmdp.learners.tracker.stakes import Stakes
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import product

UNSEEN = 5.0  # the hazard of a direction that was never seen


class Jumps:
    """The hazard J (L, d, k) is how many jumps each direction is expected to have made unseen.

    It grows in all directions, at a rate that falls like 1 / sqrt(k), and a look clears it in one.
    A surprise shows that one loss has jumped, and adds its size to the hazard of all.

    A jump may take a loss to one unit below the least. So on a table, a pair's bonus is

        J (unit + the pair's excess)

    and it is tried again before J reaches 1, however dear it is. Its cost sets no other pair's
    bonus, and all such tries cost O(sqrt(K)) in K episodes. `bonus` is the matrix of that form.
    """

    def __init__(self, task: Task, width: int, rate: float) -> None:
        layers = 1 if task.shared_losses else task.horizon
        self._identity = np.tile(np.eye(width), (layers, task.dimension // width, 1))
        self._rate = rate / (layers * task.dimension)
        self._hazard = self.bonus = UNSEEN * self._identity
        task.basis.watch(self)

    def familiar(self, evidence: Evidence) -> Bools:
        """Whether each observation's direction has been seen, and is not wholly in doubt."""
        return _along(self._hazard, evidence.blocks, evidence.rows) < UNSEEN / 2

    def update(
        self, evidence: Evidence, surprises: Floats, stakes: Stakes, episodes: int, k: int
    ) -> None:
        """After some episodes, which end with number k."""
        blocks, rows = evidence.blocks, evidence.rows
        unforeseen = surprises - 2 * _along(self.bonus, blocks, rows)
        shock = min(unforeseen.max(initial=0) / stakes.unit, UNSEEN)
        # A look can cost a whole path, which the bonus must come to outweigh.
        growth = self._rate * stakes.path * episodes / math.sqrt(k)
        self._hazard = _cleared(self._hazard, blocks, rows) + (growth + shock) * self._identity

        # v v' / |v| with v = J excess. On a table that is J times each pair's excess.
        v = product(self._hazard, stakes.excess).reshape(-1, rows.shape[1], 1)
        own = v * v.mT / (np.sqrt(v.mT @ v) + 1e-300)
        self.bonus = stakes.unit * self._hazard + own.reshape(self._hazard.shape)

    def convert(self, change: Change) -> None:
        self._hazard, self.bonus = change.bonus(self._hazard), change.bonus(self.bonus)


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
def _cleared(hazard: Floats, blocks: Ints, rows: Floats) -> Floats:
    """The hazard after these looks, which shrink it as exact observations would a covariance."""
    cleared, width = hazard.copy(), rows.shape[1]
    squares, gain = cleared.reshape(-1, width, width), np.empty(width)
    for n in range(len(rows)):
        condition(squares[blocks[n]], rows[n], 1 / VAGUE, gain)
    return cleared
