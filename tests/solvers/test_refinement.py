"""The driver's rules, on a solver that follows a script."""

from math import inf, nan

import numpy as np
import pytest

from optmdp.models import Outcome, Program
from optmdp.solvers.refinement import Refinement


def point(gap, **flags):
    return Outcome({"x": np.array(gap)}, "solved", **flags)


NONE = Outcome({}, "stalled")


def refine(script, restates=True, scales=True, balanced=False):
    """The best point, the programs handed over, each read's `around` and the rounds.

    A point is its own gap, and the accuracy is 1e-3.
    """
    programs, arounds, outcomes = [], [], iter(script)

    def solver(program):
        programs.append(program)
        return next(outcomes)

    def program(around):
        numbers = {"centre": (around or 0.0) if restates else 0.0}
        return Program(print, (), numbers, balanced=balanced)

    def read(outcome, around):
        arounds.append(around)
        return float(outcome.values["x"])

    driver = Refinement(solver, 1e-3, scales)
    return driver.refine(program, read, abs), programs, arounds, driver.rounds


def test_it_restates_around_the_last_point_until_the_gap_is_met():
    best, _, arounds, rounds = refine(map(point, [1, 0.1, 1e-4, 0]))
    assert (best, arounds) == (1e-4, [None, 1, 0.1])
    assert rounds == [(1, "solved", 1), (2, "solved", 0.1), (3, "solved", 1e-4)]


def test_three_stalls_end_it_with_the_best_point_and_alternate_the_scaling():
    best, programs, *_ = refine(map(point, [1, 0.8, 5, 3, 0]))
    assert best == 0.8
    assert [program.balanced for program in programs] == [False, False, True, False]


@pytest.mark.parametrize(("scales", "ways"), [(True, [False, True]), (False, [False])])
def test_no_solve_is_repeated(scales, ways):
    _, programs, *_ = refine([NONE] * 9, restates=False, scales=scales)
    assert [program.balanced for program in programs] == ways


@pytest.mark.parametrize(("scales", "ways"), [(True, [False, True]), (False, [False])])
def test_a_solver_that_ends_short_of_the_gap_gets_its_tightest_tolerances_last(scales, ways):
    _, programs, *_ = refine([point(1)] * 9, restates=False, scales=scales)
    settings = [(program.balanced, program.accuracy) for program in programs]
    assert settings == [*((way, 1e-3) for way in ways), (False, 0)]


def test_values_that_are_not_finite_are_never_read():
    best, _, arounds, rounds = refine([point(nan), point(inf)])
    assert (best, arounds, [one.gap for one in rounds]) == (None, [], [inf, inf])


def test_running_out_of_time_ends_it_with_what_there_is():
    assert refine([point(1), point(0.1, out_of_time=True), point(0)])[0] == 0.1


def test_a_paused_solver_goes_on_through_a_plateau_with_the_same_program():
    best, programs, arounds, rounds = refine([point(1, paused=True)] * 5 + [point(0)])
    assert (best, set(arounds), {one.number for one in rounds}) == (0, {None}, {1})
    assert [program.iterations for program in programs] == [400, 800, 1600, 3200, 6400, 12_800]
    assert len({program.key for program in programs}) == 1


def test_a_balanced_program_is_not_paused():
    _, programs, *_ = refine([point(1)] * 3, restates=False, balanced=True)
    assert [program.iterations for program in programs] == [None] * 3


def test_each_program_of_a_batch_has_its_own_key_and_a_single_call_is_not_paused():
    programs = []
    driver = Refinement(lambda program: programs.append(program) or point(0), 1e-3)
    for _ in range(2):
        driver(Program(print, (), {}))
        driver.refine(lambda _: Program(print, (), {}), lambda *_: 0.0, abs)
    assert len({program.key for program in programs}) == 4
    assert [program.iterations for program in programs] == [None, 400] * 2
    assert [one.gap for one in driver.rounds] == [None, 0] * 2
