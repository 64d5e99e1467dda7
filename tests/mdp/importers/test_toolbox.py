import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mdptoolbox import example
from mdptoolbox.mdp import FiniteHorizon
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from optmdp import InputError
from optmdp.mdp import from_table, uniform_policy

P, R = example.forest(S=4)


def toolbox_values(transitions, rewards, horizon):
    planner = FiniteHorizon(transitions, rewards, 1, horizon)
    planner.run()
    return planner.V[:, 0]


def as_objects(matrices):
    held = np.empty(len(matrices), object)
    held[:] = [sparse.csc_matrix(matrix) for matrix in matrices]
    return held


STACKS = [
    np.asarray,
    np.ndarray.tolist,
    tuple,
    as_objects,
    sparse.coo_array,
    lambda stack: [sparse.csr_matrix(matrix) for matrix in stack],
    lambda stack: [sparse.coo_array(stack[0]), *stack[1:]],
]


@pytest.mark.parametrize("form", STACKS)
@given(st.integers(0, 1000), st.sampled_from([(5,), (5, 3), (3, 5, 5)]))
def test_every_layout_gives_pymdptoolbox_s_optimum(form, seed, shape):
    rng = np.random.default_rng(seed)
    transitions = rng.multinomial(4, np.full(5, 0.2), (3, 5)) / 4
    rewards, start = rng.normal(size=shape).round(), rng.dirichlet(np.ones(5))
    given_rewards = form(rewards) if len(shape) == 3 else rewards
    mdp = from_table(form(transitions), given_rewards, horizon=6, start=start)
    assert mdp.optimal_return() == pytest.approx(start @ toolbox_values(transitions, rewards, 6))


@pytest.mark.parametrize(
    "rewards",
    [
        R.tolist(),
        R.T.tolist(),
        [column[:, None] for column in R.T],
        [sparse.csr_matrix(column) for column in R.T],
        sparse.csr_matrix(R),
    ],
)
def test_rewards_by_state_or_by_action(rewards):
    expected = toolbox_values(P, R, 7)[2]
    assert from_table(P, rewards, horizon=7, start=2).optimal_return() == pytest.approx(expected)


def test_a_sparse_table_is_never_written_out():
    size = 50_000
    forward = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    mdp = from_table([sparse.eye_array(size), forward], [forward, forward], horizon=3)
    assert mdp.optimal_return() == pytest.approx(3)


def test_losses_are_taken_as_they_are():
    mdp = from_table(P, losses=R / 8, horizon=2)
    assert_allclose(mdp.losses[1], R / 8)
    assert mdp.rewards is None


def test_equal_rewards_leave_nothing_to_learn():
    transitions = np.random.default_rng(0).dirichlet(np.ones(9), (2, 9))
    assert not from_table(transitions, np.full(9, 0.3), horizon=2).losses.any()


def test_single_precision_thirds_are_accepted():
    mdp = from_table(np.full((1, 3, 3), 1 / 3, np.float32), [0, 0, 3], horizon=2)
    assert mdp.optimal_return() == pytest.approx(1, abs=1e-12)


def test_actions_keep_their_numbers_where_others_are_impossible():
    transitions, available = P.copy(), np.ones((4, 2), bool)
    transitions[0, 3], available[3, 0] = 0, False
    mdp = from_table(transitions, R, horizon=1, start=3, available=available)
    assert_array_equal(uniform_policy().table(mdp.features)[0, 3], [0, 1])
    assert mdp.optimal_return() == pytest.approx(R[3, 1])


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("transitions", "options", "message"),
    [
        (changed(P, (1, 2, 0), 0.99), {}, "state 2, action 1 sum to 0.99"),
        (changed(P, (1, 2), 0), {}, "state 2, action 1 sum to 0.*available"),
        (changed(P, (1, 2), [2, -1, 0, 0]), {}, "state 2, action 1 has probability -1"),
        (as_objects(changed(P, (1, 2, 0), np.nan)), {}, "state 2, action 1 has probability nan"),
        (P.swapaxes(0, 1), {}, r"looks like \(S, A, S\).*transpose"),
        (P[0], {}, r"give \(A, S, S\)"),
        (sparse.csr_array(P[0]), {}, "give a list"),
        ([sparse.eye_array(3), sparse.eye_array(4)], {}, r"transitions\[1\].*square"),
        (P, {"rewards": R.T}, r"shape \(2, 4\).*S = 4 and A = 2"),
        (P, {"rewards": changed(R, (1, 1), np.inf)}, "state 1, action 1 has reward inf"),
        (P, {"losses": R / 4, "rewards": R}, "both"),
        (P, {"start": 4}, "no state 4"),
        (P, {"start": [0.5, 0, 0, 0]}, "sum to 1"),
        (P, {"features": "dense"}, "low-rank"),
        (P, {"available": np.zeros((4, 2))}, "state 0 has no available action"),
        ([np.eye(2)] * 2, {"rewards": [[1, 2], [3, 4]]}, "either way"),
    ],
)
def test_refusals_name_the_place(transitions, options, message):
    with pytest.raises(InputError, match=message):
        from_table(transitions, horizon=3, **options)


@pytest.mark.parametrize("layout", [np.asarray, as_objects])
def test_what_an_unavailable_action_holds_is_never_read(layout):
    available = changed(np.ones((4, 2)), (2, 1), 0)
    clean = from_table(P, R, horizon=3, available=available)
    transitions, rewards = layout(changed(P, (1, 2), np.nan)), changed(R, (2, 1), -np.inf)
    marked = from_table(transitions, rewards, horizon=3, available=available)
    assert marked.optimal_return() == clean.optimal_return()


def test_costs_keep_their_units():
    least = from_table(P, costs=100 - 30 * R, horizon=3).plan()[1]
    assert least == pytest.approx(300 - 30 * from_table(P, R, horizon=3).optimal_return())


def test_a_fair_game_has_no_losses_made_of_rounding():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(4), (2, 4)), rng.random((2, 4, 4))
    rewards -= (transitions * rewards).sum(axis=-1, keepdims=True)
    assert not from_table(transitions, rewards, horizon=3).losses.any()
