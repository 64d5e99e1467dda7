import numpy as np
import pytest

import optmdp
from optmdp.errors import InputError
from optmdp.mdp import make_mdp, uniform_policy
from optmdp.models import Status


def transitions_of(mdp, episodes):
    rng = np.random.default_rng(0)
    _, states, actions = mdp.rollout([uniform_policy()], np.zeros(episodes, int), rng)
    layers = np.indices(states.shape)[0]
    return np.stack([layers[:-1], states[:-1], actions[:-1], states[1:]], axis=-1).reshape(-1, 4)


@pytest.mark.parametrize("solver", ["auto", "highs", "scs", "clarabel", "scip"])
@pytest.mark.parametrize("spec", ["random:states=6", "riverswim:states=3,horizon=3"])
def test_the_estimate_is_close_on_every_backend(spec, solver):
    mdp = make_mdp(spec)
    policy, rows = mdp.plan()[0], transitions_of(mdp, 20_000)
    solution = optmdp.estimate_occupancy(mdp.features.dense(), policy, rows, solver=solver)
    assert solution.status == Status.OPTIMAL
    assert solution.x.visits == pytest.approx(mdp.occupancy(policy), abs=0.03)


def test_searches_add_functions_and_a_small_radius_gives_the_fallback():
    mdp = make_mdp("random")
    arguments = mdp.features, uniform_policy(), transitions_of(mdp, 5)
    plain, searched = (
        optmdp.estimate_occupancy(*arguments, solver="native", radius=0, searches=n) for n in [0, 2]
    )
    assert (plain.status, len(searched.x.model.functions)) == (Status.UNDECIDED, 34)
    assert searched.x.slack > plain.x.slack
    assert plain.x.occupancy.sum(axis=1) == pytest.approx(1)


def test_a_policy_of_the_wrong_shape_is_explained():
    with pytest.raises(InputError, match=r"policy has shape \(3, 20\): give \(3, 20, 4\)"):
        optmdp.estimate_occupancy(make_mdp("random").features, np.zeros((3, 20)), [])


@pytest.mark.parametrize("scale", [0.01, -3e7, [1e-3] * 4, [1e9, 1, 1e-9, 1]])
def test_rescaling_a_column_changes_nothing(scale):
    mdp = make_mdp("random")
    phi, rest = mdp.features.dense(), (mdp.plan()[0], transitions_of(mdp, 20_000))
    scales = np.r_[scale, 1, 1, 1][:4]
    plain, scaled = (optmdp.estimate_occupancy(x, *rest) for x in [phi, phi * scales])
    assert (scaled.status, scaled.solver) == (Status.OPTIMAL, "native")
    assert scaled.x.occupancy == pytest.approx(plain.x.occupancy, abs=1e-10)
    assert scaled.x.slack == pytest.approx(plain.x.slack, abs=1e-6)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ((0, 0, 0, 2), {}, "transition 0 enters a state with no feature"),
        ((1, 2, 0, 0), {}, "transition 0 takes an action with no feature"),
        ((0, 0, 0, 0), {"start": np.eye(6)}, r"start has shape \(6, 6\)"),
        ((0, 0, 0, 0), {"searches": 1.5}, "searches is 1.5"),
    ],
)
def test_bad_input_is_explained(row, options, message):
    phi = make_mdp("random:states=6").features.dense().copy()
    phi[1, 2] = 0
    with pytest.raises(InputError, match=message):
        optmdp.estimate_occupancy(phi, uniform_policy(), [row], **options)


def test_features_that_fit_no_constant_give_the_fallback():
    rng = np.random.default_rng(0)
    rows = rng.integers([2, 6, 2, 6], size=(500, 4))
    solution = optmdp.estimate_occupancy(rng.normal(size=(3, 6, 2, 3)), uniform_policy(), rows)
    assert (solution.status, solution.solver) == (Status.UNDECIDED, "native")
    assert solution.gap < 2
    assert solution.x.occupancy.sum(axis=1) == pytest.approx(1)
