"""The paper's lemmas hold, and each check sees a planted fault."""

from dataclasses import replace

import numpy as np
import pytest

from optmdp.learners.optimism.lsvi import RegretMinimiser
from optmdp.learners.parts import epochs
from optmdp.lemmas import LEMMAS, assert_holds, make_lemma, verify
from optmdp.lemmas.paper import bonuses, estimates
from optmdp.lemmas.paper.barrier import Barrier
from optmdp.mdp import from_arrays, greedy_policy, make_mdp
from optmdp.models.estom.step import Step
from tests.instances import signed_mdp

QUICK = ":rho=0.9,eps_cov=0.25"
SPECS = [name + QUICK * (name in ("13", "15", "20")) for name in LEMMAS]
SHORT_LOCK = "lock:horizon=3"


class Idle(RegretMinimiser):
    """Always takes the first action."""

    def __init__(self, task, episodes):
        pass

    def policy(self, rewards):
        return greedy_policy(lambda states, _: np.arange(states.shape[-1]) + np.zeros(states.shape))

    def update(self, batch):
        pass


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
def test_every_lemma_holds_and_only_lemma_34_needs_a_correction(mdp):
    reports = assert_holds(*SPECS, mdp=mdp, trials=2)
    assert [report.lemma for report in reports if report.printed_verdict != "holds"] == [34]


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
        (3.2, 0.01, {"transitions", "losses"}),
        (5, 1e-6, {"the true witnesses satisfy (9)"}),
        (9, 0.7, {"two witnesses are close"}),
        ("13" + QUICK, 1e-3, {"X_i is covered"}),
        (22, 1e-7, {"(28)", "(29)", "(30)"}),
        (24, 0.9, {"q is short"}),
        (28, 0.9, {"the penalty"}),
        (30, 0.3, {"the inequality"}),
        (31, 0.3, {"Sigma / 2 is below its estimate"}),
        (33, 0.99, {"Hoelder's inequality"}),
        (34, 0.04, {"symmetric B"}),
        (37, 1e-5, {"B from above"}),
        (44, 0.3, {"the ridge estimate is close"}),
        (45, 0.5, {"regret is at most penalty plus stability"}),
        (46, 0.01, {"regret is at most penalty plus stability"}),
        (47, 0.3, {"the weighted mean is short"}),
    ],
)
def test_a_shrunk_bound_is_violated(lemma, scale, claims):
    assert violated(lemma, scale=scale, trials=3) == claims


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


def test_exploration_that_does_not_explore_is_violated():
    specs = [
        make_lemma(f"{name}{QUICK}").model_copy(update={"minimiser": f"{__name__}:Idle"})
        for name in (13, 15, 20)
    ]
    assert violated(*specs, mdp=SHORT_LOCK) == {
        "X_i is hard to reach",
        "unknown states are hard to reach",
        "trajectories stay in Z",
    }


@pytest.mark.parametrize("lemma", [22, 23, 37])
def test_a_corrupted_obme_is_violated(lemma, monkeypatch):
    obme = bonuses.obme

    def corrupted(*arguments):
        bonus = obme(*arguments)
        return replace(bonus, vector=bonus.vector + np.array([[0], [0], [1e7]]))

    monkeypatch.setattr(bonuses, "obme", corrupted)
    assert violated(lemma)


def test_a_lax_checker_of_9_is_violated(monkeypatch):
    excess = Step.excess
    monkeypatch.setattr(Step, "excess", lambda step, xi: excess(step, xi) / 2)
    assert violated(9)


@pytest.mark.parametrize(("lemma", "module"), [(31, epochs), (44, estimates)])
def test_a_corrupted_covariance_is_violated(lemma, module, monkeypatch):
    inverse = module.ridge_inverse
    monkeypatch.setattr(module, "ridge_inverse", lambda gram, ridge: inverse(gram / 4, ridge))
    assert violated(lemma, trials=5)


def test_a_corrupted_divergence_breaks_the_identity(monkeypatch):
    divergence = Barrier.divergence
    monkeypatch.setattr(Barrier, "divergence", lambda *arguments: 1.001 * divergence(*arguments))
    assert violated(30) == {"the identity"}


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
