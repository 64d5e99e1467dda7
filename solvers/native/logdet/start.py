"""Where the interior-point method starts: inside every bound, on the problem's own scale."""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.solvers.native.logdet.problem import Problem

_NARROW = 1e-18  # the room that is left between a weight's bounds if they are equal


@kernel
def standard_form(problem: Problem) -> tuple[Floats, Ints, Floats]:
    """J, the variable of each bound, and the first distances u from them.

    Each variable has a lower bound, and the caps come after those.
    """
    size, count = len(problem.costs), len(problem.equal)
    variables, caps = size, 0
    for i in range(count):
        variables += not problem.equal[i]
    for a in range(size):
        caps += problem.upper[a] < 1
    matrix, places = np.zeros((1 + count, variables)), np.arange(variables + caps)
    u = np.empty(variables + caps)
    _share_mass(problem, u, places, variables)

    slack = size
    for a in range(size):
        matrix[0, a] = 1.0
    for i in range(count):
        terms = 0.0
        for a in range(size):
            matrix[1 + i, a] = problem.excess[i, a]
            terms += abs(problem.excess[i, a]) * (problem.lower[a] + u[a])
        if not problem.equal[i]:
            matrix[1 + i, slack], u[slack] = 1.0, terms or 1.0
            slack += 1
    return matrix, places, u


@inner_kernel
def _share_mass(problem: Problem, u: Floats, places: Ints, variables: int) -> None:
    """Share out the mass above the lower bounds as t / (c_a + level), saturating below each cap.

    That is nearly optimal for independent points. Newton's method finds the t that uses it all.
    """
    size, mass = len(problem.costs), 1.0
    level = 1.0 + (size if problem.barrier else len(problem.points))
    forced = len(problem.equal) > 0 or len(u) > variables  # onto dear actions, perhaps
    for a in range(size):
        mass, level = mass - problem.lower[a], level + forced * problem.costs[a] / size
    t, mass = 0.0, max(mass, 1e-9)
    for _ in range(8):
        total, slope, cap = 0.0, 0.0, variables
        for a in range(size):
            share, unfilled = 1 / (problem.costs[a] + level), 1.0
            if problem.upper[a] < 1:
                room = max(problem.upper[a] - problem.lower[a], _NARROW)
                unfilled = room / (room + t * share)
                places[cap], u[cap] = a, room * unfilled
                cap += 1
            u[a] = t * share * unfilled
            total, slope = total + u[a], slope + share * unfilled**2
        if mass - total <= 1e-15 * mass:
            break
        t = min(t + (mass - total) / slope, 4 * t or math.inf)  # the caps may not hold it all


@inner_kernel
def start_prices(gradient: Floats, size: int, u: Floats, z: Floats) -> float:
    """Spread the Frank-Wolfe gap over the products u z. Returns the simplex's multiplier."""
    lowest, gap, mass = math.inf, 1e-3, 0.0
    for a in range(size):
        lowest = min(lowest, gradient[a])
    for a in range(size):
        gap, mass = gap + u[a] * (gradient[a] - lowest), mass + u[a]
    for k in range(len(u)):
        z[k] = gap / (size * u[k])
    for a in range(size):
        z[a] = max(z[a], gradient[a] - lowest + gap / mass)
    return gap / mass - lowest
