"""One run of a lemma's trial on a tape of latents."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from optmdp.lemmas.base import Lemma, Trial
from optmdp.lemmas.search.generator import Kind, Playback, Steered, Tape
from optmdp.lemmas.sides import Excess, Sides, Yardstick, sides_by_claim


@dataclass(frozen=True, eq=False)
class Case:
    """A trial as one claim sees it. `sides` is None if it raised or missed the claim's premise."""

    seed: int
    playback: Playback
    sides: Sides | None
    yardstick: Yardstick
    positive: bool = False  # only entries with a positive right side have a score

    @property
    def tape(self) -> Tape:
        return self.playback.played

    @cached_property
    def score(self) -> float:
        """The worst ratio of its entries. A case that overflows has none."""
        if self.sides is None:
            return -np.inf
        counted = self.sides.right > 0 if self.positive else True
        score = self.yardstick.scores(self.sides).max(initial=-np.inf, where=counted)
        return float(score) if score < np.inf else -np.inf

    @cached_property
    def excess(self) -> Excess | None:
        return None if self.sides is None else self.yardstick.excess(self.sides)

    def draws(self) -> list[dict[str, Any]]:
        """What the steered generator returned, in order."""
        return [{method: value} for method, value in self.playback.values]


@dataclass
class Cases:
    """Runs a lemma's trial for one claim, with the trial's generators in `streams` steered."""

    lemma: Lemma
    template: Trial  # all but the seed
    claim: str
    yardstick: Yardstick
    streams: tuple[str, ...] = ("rng", "design")
    samples: Mapping[Kind, int] = field(default_factory=dict)
    positive: bool = False  # as in `Case`
    tried: int = 0

    def run(self, seed: int, tape: Tape) -> Case:
        self.tried += 1
        playback = Playback(tape, self.samples)

        def steering(stream: str, plain: np.random.Generator) -> np.random.Generator:
            return (
                Steered(plain.bit_generator, playback, stream) if stream in self.streams else plain
            )

        trial = replace(self.template, seed=seed, wanted=self.claim, steering=steering)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                bounds = (bound for bound in self.lemma.trial(trial) if bound.claim == self.claim)
                sides = sides_by_claim(bounds, trial.scale).get(self.claim)
        except Exception:  # a steered case may be singular, or outside a function's domain
            sides = None
        met = None if sides is None or sides.unmet else sides
        return Case(seed, playback, met, self.yardstick, self.positive)
