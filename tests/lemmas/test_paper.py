"""The paper's lemmas hold, and each check sees a planted fault."""

from functools import partial

import numpy as np
import pytest

from optmdp import lemmas
from optmdp.lemmas import LEMMAS
from optmdp.lemmas.catalogue import EXPLICIT
from optmdp.mdp import from_arrays, make_mdp
from tests.instances import signed_mdp
from tests.lemmas.faults import FAULTS

QUICK = ":rho=0.9,eps_cov=0.25,episodes=100"
SPECS = [name + QUICK * (name in ("13", "14", "15", "20")) for name in EXPLICIT]
SHORT_LOCK = "lock:horizon=3"
QUICK_FAULTS = {
    "OBME": ["w is 0", "w is negated", "no dilation", "Z is ignored"],
    "EstOM": ["the policy is ignored", "the regression is shrunk by a tenth", "(9) is halved"],
    "the logdet step": ["the costs are doubled", "the model negates its costs"],
    "other parts": ["exploration flees its goal", "Q is halved", "Sigma-hat is a quarter of Sigma"],
}

verify, assert_holds = (partial(run, search=0) for run in (lemmas.verify, lemmas.assert_holds))


def violated(*lemmas, **options):
    """The claims that are violated, up to their first comma, in lemmas that must all be."""
    reports = verify(*lemmas, **{"trials": 2, **options})
    assert [report.verdict for report in reports] == ["violated"] * len(reports)
    claims = (finding for report in reports for finding in report.deciding)
    return {finding.claim.split(",")[0] for finding in claims if finding.verdict == "violated"}


def aliased():
    """One state, whose better action looks like the worse."""
    return from_arrays([[[[1, 0], [0, 1]]]], theta=[[1, 0]]).with_features(np.ones((1, 1, 2, 1)))


def blurred():
    mdp = make_mdp("random")
    return mdp.with_features(0.7 * mdp.features.dense()[:, ::-1] + 0.3 * mdp.features.dense())


@pytest.mark.parametrize("mdp", ["random", SHORT_LOCK])
def test_every_lemma_holds_and_only_lemmas_34_and_43_need_a_correction(mdp):
    reports = assert_holds(*SPECS, mdp=mdp, trials=2)
    assert [report.lemma for report in reports if report.printed_verdict != "holds"] == [34, 43]


def test_a_rotated_mdp_misses_the_bound_on_psi_and_yet_satisfies_the_lemmas():
    (report,) = verify(24, mdp=signed_mdp(), trials=1)
    assert "the norm of psi" in report.claims[0].reason
    assert_holds(*SPECS, mdp=signed_mdp(), zeta=0, trials=1)


def test_states_with_fewer_actions_and_several_starts():
    full = make_mdp("random:states=5")
    available = np.arange(4) <= np.arange(5)[:, None] + np.zeros((3, 1, 1))
    psi = [full.psi.dense(h, 4, 5) for h in range(2)]
    mdp = from_arrays(full.features.dense(), psi, start=np.full(5, 0.2), available=available)
    assert_holds(*SPECS, mdp=mdp, trials=1)


@pytest.mark.parametrize(
    ("lemma", "scale", "claims"),
    [
        (3.2, 0.01, {"transitions", "losses", "no feature moves further"}),
        (5, 1e-6, {"the true witnesses satisfy (9)"}),
        (9, 0.7, {"two witnesses are close"}),
        ("13" + QUICK, 1e-6, {"X_i is hard to reach"}),
        (22, 1e-7, {"(28)", "(29)", "(30)"}),
        (24, 0.9, {"q is short"}),
        (28, 0.9, {"the penalty"}),
        (30, 0.3, {"the inequality"}),
        (31, 0.3, {"Sigma / 2 is below its estimate"}),
        (33, 0.99, {"Hoelder's inequality"}),
        (34, 0.04, {"symmetric B"}),
        (37, 1e-5, {"B from above", "its estimate is close to B"}),
        (40, 0.3, {"a greedy cover is small"}),
        (43, 0.01, {"phi is chosen before x"}),
        (44, 0.3, {"the ridge estimate is close"}),
        (45, 0.5, {"regret is at most penalty plus stability"}),
        (46, 0.01, {"regret is at most penalty plus stability"}),
        (47, 0.3, {"the weighted mean is short"}),
    ],
)
@pytest.mark.long
def test_a_shrunk_bound_is_violated(lemma, scale, claims):
    assert violated(lemma, scale=scale, trials=3) == claims


@pytest.mark.long
def test_every_form_of_lemma_6_is_violated_when_shrunk():
    assert len(violated(6, scale=1e-4)) == 3


@pytest.mark.parametrize(
    ("lemma", "mdp", "claim"),
    [
        ("3.2:epsilon=0.001", blurred, "transitions"),
        (4, aliased, "the class has a near-optimal policy"),
        (5, blurred, "the truth satisfies (7)"),
        (24, blurred, "Q is linear"),
    ],
)
def test_an_mdp_that_is_not_linear_violates_a_lemma_only_if_declared_linear(lemma, mdp, claim):
    assert claim in violated(lemma, mdp=mdp(), zeta=0)
    (report,) = verify(lemma, mdp=mdp(), trials=1)
    assert report.verdict == "vacuous"
    assert "misspecified" in report.claims[0].reason


def test_lemmas_5_and_6_allow_the_misspecification_that_the_paper_does():
    mdp = make_mdp("random")
    nudged = mdp.with_features(0.99999 * mdp.features.dense() + 1e-5 * np.eye(4)[[1, 2, 3, 0]])
    assert_holds("5:samples=1e5", "6:samples=1e5", mdp=nudged, trials=2)


@pytest.mark.parametrize(
    ("part", "fault"), [(part, fault) for part, faults in QUICK_FAULTS.items() for fault in faults]
)
def test_a_planted_fault_is_violated(part, fault):
    assert set(FAULTS[part][fault].verdicts().values()) == {"violated"}


@pytest.mark.long
def test_no_lemma_survives_a_bound_of_0():
    verdicts = {report.lemma: report.verdict for report in verify(*SPECS, scale=0, trials=2)}
    assert verdicts.pop(4) == "undecided"  # two bad policies do not refute a claim on a class
    assert set(verdicts.values()) == {"violated"}


def test_the_printed_lemma_43_fails_by_its_closed_form():
    (report,) = verify(43, trials=2, as_printed=True)
    case = report.claims[-1].worst_case
    assert report.verdict == "violated"
    assert (case["left"], case["right"]) == pytest.approx((1000**2 / 1001, 25.8), rel=1e-3)


def test_the_schedule_of_the_paper_preset_misses_lemma_15():
    (report,) = verify("15:rho=0.9,eps_cov=0.25", trials=1)
    assert report.claims[-1].claim.endswith("preset=paper at K = 10,000")
    assert (report.claims[-1].verdict, report.claims[-1].failures) == ("vacuous", 1)


@pytest.mark.parametrize("mdp", ["random", "riverswim:states=3,horizon=3"])
def test_measured_terms_sum_to_the_regret_and_are_never_judged(mdp):
    reports = verify(*(f"{name}:episodes=100" for name in LEMMAS if name not in EXPLICIT), mdp=mdp)
    assert {report.verdict for report in reports} == {"vacuous"}
    for report in reports[:2]:
        regret, *terms = (f.worst_case["left"] for f in report.claims if not f.auxiliary)
        assert sum(terms) == pytest.approx(regret)
        assert {f.verdict for f in report.claims if f.auxiliary} == {"holds"}
    eta = next(report for report in reports if report.lemma == 11).claims[-1]
    assert eta.ratio > 2


def test_the_search_finds_lemma_34s_tight_constant():
    (report,) = lemmas.verify(34, trials=2)
    tight = -16 - 256 * np.log(1 - 1 / 16)  # the largest (-x - log(1 - x)) / x^2 for x <= 1 / 16
    assert 0.98 * tight < 8 * report.ratio <= tight + 1e-6


@pytest.mark.parametrize(
    ("spec", "size", "unit"),
    [(SHORT_LOCK, 100, 37), ("random", 1e3, 1), ("random", 0.1, 1), ("random", 1e-3, 37)],
)
def test_an_mdp_in_other_units_is_put_into_the_normal_form(spec, size, unit):
    """Whitening `random` would leave its psi longer than Definition 2 allows."""
    mdp = make_mdp(spec)
    psi = np.array([mdp.psi.dense(h, mdp.dimension, mdp.states) for h in range(2)])
    other = from_arrays(size * mdp.features.dense(), psi / size, unit * mdp.theta / size)
    reports = verify(5, 22, 24, mdp=other, trials=1)
    assert {report.verdict for report in reports} == {"holds"}


def test_only_a_proof_calls_estom_infeasible():
    """The data, extrapolated to the third action, puts a negative probability on state 1."""
    pytest.importorskip("pyscipopt")
    first = [[[0.6, 0.4], [0.5, 0.5], [1, 0]]] * 2
    mdp = from_arrays([first, [[[1, 0]] * 3, [[0, 1]] * 3]], [np.eye(2)])
    options = {"mdp": mdp, "data": [[0, 0, 0, 0], [0, 0, 1, 1]] * 1000, "scale": 1e-4, "seed": 0}
    spec = "5:policies=1,functions=2"
    verdicts = {
        solver: verify(spec, solver=solver, **options)[0].claims[-1].verdict
        for solver in ("native", "highs", "scip")
    }
    assert verdicts == {"native": "undecided", "highs": "undecided", "scip": "violated"}


@pytest.mark.parametrize("solver", ["highs", "scs"])
def test_lemmas_5_and_6_hold_on_other_solvers(solver):
    specs = [f"{name}:samples=1e7,policies=1" for name in (5, 6)]
    reports = assert_holds(*specs, solver=solver, trials=2)
    assert {row["solver"] for report in reports for row in report.solved} == {solver}


def test_the_barriers_lemmas_hold_on_a_conic_solver():
    assert_holds(28, 34, 45, mdp="random:states=2,horizon=2", solver="clarabel", trials=1)
