import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optmdp
from optmdp import InputError, load_policy
from optmdp.learners import LEARNERS
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.matrices import full
from optmdp.mdp import Features, Policy, make_mdp
from optmdp.mdp.costs import Costs
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.mapped import MappedPolicy
from optmdp.mdp.policies.policy import Greedy
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies
from optmdp.solvers import Solvers

SAMPLES = Path(__file__).with_name("format-1")
AS_DATA = ["logdet-ftrl", "tracker", "psrl", "lsvi-ucb"]


def reloaded(policy, folder, *mdp):
    policy.save(folder / "policy", *mdp)
    return load_policy(folder / "policy")


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learners_policy_saves_on_a_finite_mdp(learner, tmp_path):
    spec = "random:states=3,horizon=2"
    mdp = make_mdp(spec)
    policy = optmdp.run(mdp, "stationary", learner, episodes=200).policy
    loaded, table = reloaded(policy, tmp_path), policy.table(mdp.features)
    assert_array_equal(loaded.table(make_mdp(spec).features), table)
    for either in loaded, policy:
        assert_allclose(either(1, mdp.features.dense()[1, ::-1]), table[1, ::-1], atol=1e-9)


def test_a_policy_made_of_code_acts_beside_its_table_too():
    mdp = make_mdp("random:states=3,horizon=2")
    policy = optmdp.run(mdp, "stationary", "po-lsbe", episodes=200).policy
    listed = mdp.features.dense()[1]
    new = listed.mean(axis=0, keepdims=True)
    both = policy(1, np.concatenate([listed, new]))
    assert_allclose(both, np.concatenate([policy.table(mdp.features)[1], policy(1, new)]))


@pytest.mark.parametrize("learner", AS_DATA)
@pytest.mark.parametrize("episodes", [5, 400])  # during exploration, and after it
def test_a_saved_policy_acts_at_new_states(learner, episodes, tmp_path):
    policy = optmdp.run("continuous:nodes=16", "stationary", learner, episodes=episodes).policy
    mdp = make_mdp("continuous:nodes=20").finest
    new = mdp.features.dense()[1]
    assert_array_equal(reloaded(policy, tmp_path)(1, new), policy(1, new))
    assert (tmp_path / "policy").stat().st_size < 10_000


def test_the_policy_is_what_was_learnt_in_the_users_units(tmp_path):
    plain = make_mdp("random")
    mdp = plain.with_features(plain.features.dense() * [1e4, 1, 1e-3, 50])
    result = optmdp.run(mdp, "stationary", episodes=3000)
    value = mdp.value(reloaded(result.policy, tmp_path))
    assert value - result.best_value < 0.1 * (result.uniform_value - result.best_value)


def test_a_policy_is_neither_stored_nor_pickled():
    result = optmdp.run("random", episodes=20)
    assert "policy" not in result.to_data()
    assert pickle.loads(pickle.dumps(result)).policy is None
    assert result.policy is not None


def test_a_policy_made_of_code_saves_as_a_table_and_knows_its_states(tmp_path):
    mdp = make_mdp("riverswim")
    policy = Policy.of(lambda layer, phi: np.eye(2)[(phi.argmax(axis=(2))[:, 0] // 2 + layer) % 2])
    with pytest.raises(InputError, match=r"save\(path, mdp\)"):
        policy.save(tmp_path / "policy")
    loaded, phi = reloaded(policy, tmp_path, mdp), mdp.features.dense()[3]
    assert_array_equal(loaded(3, phi[[4, 1]].astype(np.float32)), policy(3, phi[[4, 1]]))
    for layer, features, message in [(3, phi / 2, "not in this policy's"), (999, phi, "H = ")]:
        with pytest.raises(InputError, match=message):
            loaded(layer, features)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("width", [1, 2, 6])
def test_costs_follow_their_formula_on_every_path(seed, width):
    rng, (horizon, dimension) = np.random.default_rng(seed), (2, 6)
    matrix, vector = rng.normal(size=(horizon, dimension, width)), rng.normal(size=(2, dimension))
    costs = Costs(
        matrix=matrix, vector=vector, bonus=matrix**2, threshold=0.7, floor=-1, ceiling=np.ones(2)
    )
    dense = Features.of(rng.random((2, 5, 3, 6)) * (rng.random((2, 5, 3, 6)) < 0.6))
    for states in dense, Features.one_hot(rng.integers(6, size=(2, 5, 3)), 6):
        phi = states.dense()
        quadratic, square = (
            np.einsum("hsai,hij,hsaj->hsa", phi, full(m), phi) for m in (matrix, matrix**2)
        )
        bonus = np.sqrt(square) * (square > 0.49)
        expected = (quadratic + np.einsum("hsai,hi->hsa", phi, vector) - bonus).clip(-1, 1)
        assert_allclose(costs(states), expected, atol=1e-12)
        assert_allclose(costs.at_state(1, phi[1, 2]), expected[1, 2], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_one_state_gets_the_probabilities_that_a_table_would_give_it(seed):
    rng, solvers = np.random.default_rng(seed), Solvers(accuracy="high")
    available = rng.random(7) < 0.8
    phi = rng.normal(size=(7, 3)) * available[:, None]
    change = FeatureMap(rng.normal(size=(2, 3 + seed % 2, 3 + seed % 2)), constant=seed % 2)
    costs = Costs(vector=rng.normal(size=(2, change.dimension)))
    for rule in Greedy(), EntropyPolicies(), LogdetPolicies(solvers), LogBarrierPolicies(solvers):
        policy = MappedPolicy(rule(costs), change)
        expected = policy(1, phi[None], available[None])[0]
        assert_allclose(policy.at_state(1, phi, available), expected, atol=1e-6)


def rewritten(path, **changes):
    with np.load(SAMPLES / "policy.npz") as members, path.open("wb") as file:
        np.savez(file, **dict(members) | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: None, "cannot read"),
        (lambda path: path.write_bytes(b""), "not a whole saved policy"),
        (lambda path: path.write_bytes((SAMPLES / "policy.npz").read_bytes()[:-9]), "not a whole"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a whole saved policy"),
        (lambda path: rewritten(path, rule=np.array([{}], object)), "not a whole saved policy"),
        (lambda path: rewritten(path, version=4), "upgrade optmdp"),
        (lambda path: rewritten(path, matrix=np.ones((2, 1, 1))), "matrix has shape"),
    ],
)
def test_a_foreign_or_cut_file_gets_one_line(damage, message, tmp_path):
    damage(tmp_path / "policy")
    with pytest.raises(InputError, match=message) as refusal:
        load_policy(tmp_path / "policy")
    assert "\n" not in str(refusal.value)


def test_files_of_format_1_open():
    # On two actions, the logdet step is p_a = 1 / (c_a + level). Here the costs are 0 and 1.
    answer = load_policy(SAMPLES / "policy.npz")(1, [[[0.0, 0.0], [0.0, 100.0]]])
    assert_allclose(answer, [[(5**0.5 - 1) / 2, (3 - 5**0.5) / 2]])
    assert load_policy(SAMPLES / "table.npz")(0, np.eye(4)[None, 2:]).tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("pulled-in.npz", [1.4, 1.4]),  # costs 2.8, and the wild action only its radius, 2
        ("limits.npz", [0.0, 0.0]),  # costs 0, and the wild value's own column -100
    ],
)
def test_files_of_format_2_open(name, other):
    policy = load_policy(SAMPLES.with_name("format-2") / name)
    assert policy(0, [[[100.0, 0.0], other], [[3.0, 0.0], [0.0, 1.0]]]).tolist() == [[1, 0], [0, 1]]


def test_a_file_of_format_3_opens():
    # To stay costs 0, and to go (age - 30) / 10, up to 3. Then p_a = 1 / (c_a + level).
    policy = load_policy(SAMPLES.with_name("format-3") / "context.npz")
    stay = policy(0, [{"age": 40}, {"age": 1e6}])[:, 0]
    assert_allclose(1 / (1 - stay) - 1 / stay, [1, 3])
