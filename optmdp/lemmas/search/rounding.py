"""Whether an excess is real, or could be rounding.

A tiny change of a case draws its rounding errors afresh, and moves its exact sides along a line.
So how far the sides bend from a line, over a step each way, measures the rounding in them.
"""

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.lemmas.search.cases import Case, Cases
from optmdp.lemmas.search.generator import Tape
from optmdp.lemmas.search.laws import NORMAL_TAIL
from optmdp.lemmas.sides import ROUNDING

RUNGS = 8  # sizes of step: rounding hides from a step that is too small to change a digit
WAYS = 1, -0.618  # unequal, or a side that is rounded to a grid would often look straight
CLEARANCE = 30  # a real excess is this many times its rounding
MILD = 0.01  # an excess of this share is clear, and needs no extreme case
BISECTIONS = 7


def _nudged(cases: Cases, case: Case, step: float, direction: int = 0) -> Case:
    """Each continuous latent moved by about `step`: a normal one in proportion to its size."""
    rng, tape = np.random.default_rng(direction), dict(case.tape)
    for kind, draws in case.tape.items():
        if not kind.discrete:
            normal = kind.limit == NORMAL_TAIL
            tape[kind] = [z + step * rng.normal(size=z.shape) * (z if normal else 1) for z in draws]
    return cases.run(case.seed, tape)


def is_steady(cases: Cases, case: Case, tolerance: float) -> bool:
    """Whether a tiny change leaves the score within this share of itself."""
    other = _nudged(cases, case, tolerance / 1e4, cases.tried)
    return abs(other.score - case.score) <= tolerance * abs(case.score)


def is_real(cases: Cases, case: Case, blind: float = 0.0) -> bool:
    """Whether the case fails by more than rounding could explain.

    Where no draw moves the sides, their rounding cannot be seen, and `blind` is the share assumed.
    """
    if case.sides is None or case.excess is None:
        return False
    share, entry = case.excess
    centre = _sides(case, entry)
    margin = centre[0] - centre[1]
    if np.isinf(margin):
        return True
    if margin <= case.yardstick.cancellation(case.sides)[entry]:
        return False
    if all(kind.discrete for kind in case.tape):
        return share > blind

    # Cancellation leaves tiny numbers with few digits, which only long steps change.
    tiny = margin <= ROUNDING
    longest = max(np.clip(10 * share, 1e-6, 1e-4), tiny * share / 30)
    for direction, step in enumerate(np.geomspace(longest, 1e-12, RUNGS)):
        forth, back = (_sides(_nudged(cases, case, way * step, direction), entry) for way in WAYS)
        bend = (forth - centre) - (back - centre) * WAYS[0] / WAYS[1]
        if not CLEARANCE * abs(bend).sum() <= margin:
            return False

    still = _still(cases, case, entry)
    if still.any():
        # A count is a staircase in every case. A side that has only become one has lost its digits.
        suspect = tiny | ~_still(cases, cases.run(case.seed, {}), entry)
        if (still & suspect & ((centre == 0) | _staircase(cases, case, entry))).any():
            return False
    return share > blind or not still.all()


def _sides(case: Case, entry: int) -> Floats:
    if case.sides is None or entry >= len(case.sides.left):
        return np.full(2, np.nan)
    return np.array([case.sides.least[entry], case.sides.right[entry]])


def _still(cases: Cases, case: Case, entry: int) -> Bools:
    """Whether a tiny change leaves each side exactly as it was."""
    return np.asarray(~(abs(_sides(_nudged(cases, case, 1e-6), entry) - _sides(case, entry)) > 0))


def _staircase(cases: Cases, case: Case, entry: int) -> Bools:
    """Whether each side is still again where it first differs, as log(1 + x) is near x = 1e-16."""
    differs, stairs = np.zeros((2, 2), bool)
    for step in (-1e-3, 1e-3, -0.01, 0.01, -0.1, 0.1, -1, 1):
        other = _nudged(cases, case, step)
        if (first := ~differs & (abs(_sides(other, entry) - _sides(case, entry)) > 0)).any():
            differs, stairs = differs | first, stairs | first & _still(cases, other, entry)
    return np.asarray(stairs)


def mildest(cases: Cases, case: Case) -> Case:
    """The first clear violation on the line from a random case of the same sizes to this one.

    Rounding that has swallowed a term whole is stable. On the way there it is not.
    """
    assert case.excess is not None
    clear = min(MILD, case.excess.share / 2)
    discrete = {kind: draws for kind, draws in case.tape.items() if kind.discrete}
    origin = cases.run(case.seed, discrete).tape

    def between(t: float) -> Tape:
        tape = {kind: list(draws) for kind, draws in case.tape.items()}
        for kind, draws in tape.items():
            for i, (start, end) in enumerate(zip(origin.get(kind, []), draws, strict=False)):
                draws[i] = start + t * (end - start) if start.shape == end.shape else end
        return tape

    low, high, found = 0.0, 1.0, case
    for _ in range(BISECTIONS):
        middle = cases.run(case.seed, between(t := (low + high) / 2))
        if middle.excess and middle.excess.share >= clear:
            high, found = t, middle
        else:
            low = t
    return found
