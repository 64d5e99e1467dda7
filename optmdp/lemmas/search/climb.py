"""The climb towards a claim's worst ratio."""

import math
from collections.abc import Sequence
from heapq import nlargest
from itertools import chain

import numpy as np

from optmdp.arrays import Floats
from optmdp.lemmas.search import moves
from optmdp.lemmas.search.cases import Case, Cases
from optmdp.lemmas.search.generator import Tape
from optmdp.lemmas.search.rounding import is_steady

SCATTER = 0.08  # of the effort, on random cases
ROUNDS = ((6, 0.05), (2, 0.13), (1, 0.36))  # how many of the best climb on, and each one's share
STEADY = 1e-3  # a gain of this share is checked for noise, which would lure the climb
EQUALITY = 1e-4  # a ratio this close below 1
MAX_GRADIENT = 500  # latents


class Climb:
    """Many short climbs, of which the best go on. It keeps what the verdict may rest on."""

    def __init__(self, cases: Cases, effort: int, rng: np.random.Generator) -> None:
        self.cases, self.effort, self.rng = cases, effort, rng
        self.records: list[Case] = []  # ever worse ratios
        self.violations: dict[tuple[int, int], Case] = {}  # the first, by start and size
        self._checked = -np.inf  # the last score that was found steady
        self._gains, self._tries = np.ones((2, len(moves.MOVES)))

    def search(self, starts: Sequence[Case]) -> None:
        scattered = (self._redrawn(starts[i % len(starts)]) for i in range(self._share(SCATTER)))
        climbs = sum(count for count, _ in ROUNDS)
        waiting = nlargest(climbs, chain(starts, scattered), key=lambda case: case.score)[::-1]
        tops: list[Case] = []
        for count, share in ROUNDS:
            # A climb that has reached equality has shown the bound tight, and rarely gets past it.
            tops = [case for case in tops if not -EQUALITY < case.score - 1 < 1e-9]
            tops = sorted(tops, key=lambda case: -case.score)[:count]
            tops += [waiting.pop() for _ in range(min(count - len(tops), len(waiting)))]
            tops = [self._climb(case, self._share(share)) for case in tops]

    def _share(self, share: float) -> int:
        return math.ceil(share * self.effort)

    def _redrawn(self, case: Case) -> Case:
        tape, spread = case.tape, self.rng.choice([1, 1, 1.5, 2.5])
        for block in moves.blocks(tape):
            tape = block.written(tape, spread * self.rng.normal(size=block.read(tape).shape))
        return self._run(case, tape)

    def _run(self, near: Case, tape: Tape) -> Case:
        case = self.cases.run(near.seed, tape)
        if case.score > 1 and case.sides and case.excess and case.yardstick.shows(case.sides):
            self.violations.setdefault((case.seed, math.frexp(case.excess.share)[1] // 3), case)
        return case

    def _climb(self, case: Case, effort: int) -> Case:
        end = self.cases.tried + effort
        self._checked = -np.inf
        if not self._accepts(case, case):
            case = Case(case.seed, case.playback, None, case.yardstick)
        while (left := end - self.cases.tried) > 0:
            case = self._wander(case, min(left, max(50, effort // 6)))
            case = self._ascend(case, min(end - self.cases.tried, effort // 2))
        return case

    def _accepts(self, new: Case, old: Case) -> bool:
        """An equal score is taken too, so that the climb can cross a plateau."""
        if new.score < old.score or new.score == -np.inf:
            return new.score >= old.score
        if new.score - self._checked > STEADY * abs(new.score):
            if not is_steady(self.cases, new, STEADY):
                return False
            self._checked = new.score
        if not self.records or new.score > self.records[-1].score:
            # Of a run of nearly equal records, the last stands for all.
            if len(self.records) > 1 and new.score - self.records[-2].score < 1e-3 * abs(new.score):
                self.records.pop()
            self.records.append(new)
        return True

    def _wander(self, case: Case, effort: int) -> Case:
        """Random moves, each in proportion to its gains so far. One that gains is taken further."""
        end, rng = self.cases.tried + effort, self.rng
        while self.cases.tried < end:
            if not (blocks := list(moves.blocks(case.tape))):
                return self._run(case, case.tape)
            rates = (self._gains / self._tries + 0.02).cumsum()
            move = int(rates.searchsorted(rates[-1] * rng.random()))
            tape = case.tape
            for _ in range(1 + (rng.random() < 0.3) + (rng.random() < 0.1)):
                block = blocks[int(len(blocks) * rng.random())]
                z = block.read(tape)
                changed = moves.MOVES[move](z, rng)
                tape = block.written(tape, np.where(moves.some_entries(z.shape, rng), changed, z))
            new = self._run(case, tape)
            self._tries[move] += 1
            if self._accepts(new, case):
                gained = new.score - case.score > 1e-4 * abs(new.score)
                self._gains[move] += gained
                case = self._extrapolate(case, new) if gained else new
        return case

    def _extrapolate(self, old: Case, new: Case) -> Case:
        start, end = _flat(old.tape), _flat(new.tape)
        if start.shape != end.shape or (start == end).all():
            return new
        for factor in (2, 4, 8):
            further = self._run(new, _filled(new.tape, start + factor * (end - start)))
            if further.score <= new.score or not self._accepts(further, new):
                break
            new = further
        return new

    def _ascend(self, case: Case, effort: int) -> Case:
        """BFGS on the continuous latents, by finite differences, for as long as it gains."""
        end, z = self.cases.tried + effort, _flat(case.tape)
        if not 0 < len(z) < min(effort / 3, MAX_GRADIENT) or case.score == -np.inf:
            return case
        inverse, last = np.eye(len(z)), None
        while self.cases.tried + len(z) < end:
            steps = 1e-6 * np.maximum(abs(z), 1e-2) * np.where(z > 0, -1, 1)
            scores = [
                self._run(case, _filled(case.tape, z + step)).score for step in np.diag(steps)
            ]
            gradient = np.nan_to_num((np.array(scores) - case.score) / steps, posinf=0, neginf=0)
            if not (norm := np.linalg.norm(gradient)) > 0:
                break
            if last is None:
                inverse *= 0.1 * np.linalg.norm(z) / norm
            elif (curvature := (s := z - last[0]) @ (y := last[1] - gradient)) > 0:
                turn = np.eye(len(z)) - np.outer(s, y) / curvature
                inverse = turn @ inverse @ turn.T + np.outer(s, s) / curvature
            for length in (1, 0.3, 0.1, 0.01, 0.001):
                new = self._run(case, _filled(case.tape, z + length * inverse @ gradient))
                if new.score > case.score and self._accepts(new, case):
                    break
            else:
                break
            new = self._extrapolate(case, new) if length == 1 else new
            gained, case, last = new.score - case.score, new, (z, gradient)
            if (z := _flat(case.tape)).shape != gradient.shape or gained < 1e-5 * abs(case.score):
                break
        return case


def _flat(tape: Tape) -> Floats:
    """The continuous latents as one vector."""
    draws = [z.ravel() for kind, draws in tape.items() if not kind.discrete for z in draws]
    return np.concatenate([np.zeros(0), *draws])


def _filled(tape: Tape, flat: Floats) -> Tape:
    filled, start = dict(tape), 0
    for kind, draws in tape.items():
        if not kind.discrete:
            clipped, filled[kind] = flat.clip(-kind.limit, kind.limit), []
            for z in draws:
                filled[kind].append(clipped[start : (start := start + z.size)].reshape(z.shape))
    return filled
