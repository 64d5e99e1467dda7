import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from optmdp.lemmas import Bound
from optmdp.lemmas.verdicts import CONFIDENCE, failure_interval, judge, read


def verdict(bounds, allowed=0.0, scale=1.0):
    return judge("", [read(b, seed, scale) for seed, b in enumerate(bounds)], allowed).verdict


@pytest.mark.parametrize(
    ("bound", "expected"),
    [
        (Bound("", [0.5, 1.0], 1), "holds"),
        (Bound("", 1 + 1e-12, 1), "holds"),
        (Bound("", [0.5, 1.001], 1), "violated"),
        (Bound("", 1.1, 1, least=1.05), "violated"),
        (Bound("", 1.1, 1, least=0.95), "undecided"),
        (Bound("", 0.9, 1, most=1.05), "undecided"),
        (Bound("", math.nan, 1), "undecided"),
        (Bound("", 0.5, 3, trivial=2), "vacuous"),
        (Bound("", 0.5, [3, 1], trivial=2), "holds"),
        (Bound("", 4, 3, trivial=2), "violated"),
        (Bound("", 4, 3, unmet="no"), "vacuous"),
        (Bound("", 1e-6, 0), "violated"),
    ],
)
def test_the_verdict_on_one_bound(bound, expected):
    assert verdict([bound]) == expected


def test_the_scale_multiplies_the_right_side():
    bounds = [Bound("", 0.5, 3, trivial=2)]
    assert [verdict(bounds, scale=x) for x in (1, 0.5, 0.1)] == ["vacuous", "holds", "violated"]


@pytest.mark.parametrize(
    ("failures", "expected"), [(0, "holds"), (5, "holds"), (10, "undecided"), (20, "violated")]
)
def test_a_probabilistic_claim_needs_its_interval_above_the_allowed_rate(failures, expected):
    bounds = [Bound("", 2 * (trial < failures), 1) for trial in range(100)]
    assert verdict(bounds, allowed=0.05) == expected


def test_trials_that_miss_the_premise_are_left_out():
    bounds = [Bound("", 2, 1, unmet="no"), Bound("", 0.5, 1)]
    finding = judge("", [read(b, seed, 1) for seed, b in enumerate(bounds)], 0)
    assert (finding.verdict, finding.trials, finding.ratio) == ("holds", 1, 0.5)


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_interval_is_clopper_and_pearsons(trials, share):
    failures = round(share * trials)
    exact = binomtest(failures, trials).proportion_ci(CONFIDENCE, "exact")
    assert failure_interval(failures, trials) == pytest.approx(tuple(exact), abs=1e-9)
