"""Distributions over finitely many points: drawing from them, and spreading them as a design."""

from collections.abc import Callable

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel


@kernel
def draw(probabilities: Floats, uniforms: Floats) -> Ints:
    """An index for each of n uniform numbers, by the inverse of the distribution function.

    `probabilities` has a row for each number, or one row for all. None of 0 is ever drawn.
    """
    choices, cumulative = np.empty(len(uniforms), np.int64), np.empty(probabilities.shape[1])
    for k in range(len(uniforms)):
        if k < len(probabilities):
            cumulative = np.cumsum(probabilities[k])
        choices[k] = np.searchsorted(cumulative[:-1], uniforms[k] * cumulative[-1], side="right")
    return choices


def rough_design(
    leverages: Callable[[Floats], Floats], count: int, rank: int, roughness: float, steps: int
) -> Floats:
    """Titterington's multiplicative steps from the uniform design towards the optimal one.

    `leverages` gives each of the `count` points' x' M(p)^-1 x under a design p. The steps end once
    none exceeds `roughness` times the points' rank, which is the largest leverage at the optimum.
    """
    design = np.full(count, 1 / count)
    for _ in range(steps):
        if (found := leverages(design)).max() <= roughness * rank:
            break
        design = design * (found / rank)
    return design
