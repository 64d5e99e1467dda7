import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from optmdp.lemmas import Bound, Lemma, verify
from optmdp.lemmas.verdicts import CONFIDENCE, failure_interval


def finding(bounds, allowed=0.0, scale=1.0):
    class Given(Lemma):
        def failure_probability(self, instance):
            return allowed

        def trial(self, trial):
            yield bounds[trial.seed]

    return verify(Given(), mdp="lock:horizon=2", trials=len(bounds), scale=scale)[0].claims[0]


def verdict(*arguments, **options):
    return finding(*arguments, **options).verdict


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
        (Bound("", 1e-10, 0), "holds"),
        (Bound("", 2e-30, 1e-30), "violated"),
        (Bound("", 1e30 * (1 + 1e-10), 1e30), "holds"),
        (Bound("", -1 + 1e-10, -1), "holds"),
        (Bound("", math.inf, 1), "violated"),
        (Bound("", 4, 3, rate=True), "vacuous"),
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
    found = finding(bounds)
    assert (found.verdict, found.trials, found.ratio) == ("holds", 1, 0.5)


def test_a_right_side_that_is_only_sometimes_0_has_no_absolute_floor():
    assert verdict([Bound("", 1e-20, 2e-20), Bound("", 1e-20, 0)]) == "violated"


def test_a_tiny_entry_beside_large_ones_is_judged_in_its_own_unit():
    found = finding([Bound("", [0.5, 2e-20], [1, 1e-20])])
    assert (found.verdict, found.ratio) == ("violated", 2)


def test_a_claim_that_any_bound_would_meet_is_no_evidence():
    assert [finding([Bound("", left, 1)]).evidence for left in (-1, 0, 0.1)] == [False, False, True]


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_interval_is_clopper_and_pearsons(trials, share):
    failures = round(share * trials)
    exact = binomtest(failures, trials).proportion_ci(CONFIDENCE, "exact")
    assert failure_interval(failures, trials) == pytest.approx(tuple(exact), abs=1e-9)
