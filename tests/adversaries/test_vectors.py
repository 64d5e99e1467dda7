import numpy as np
import pytest

import optmdp
from optmdp import InputError
from optmdp.adversaries import Adversary, LossSequence, vectors
from optmdp.mdp import make_mdp, uniform_policy
from tests.instances import signed_mdp

K = 50


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(vectors, "_BLOCK_NUMBERS", 100)


def regret(mdp, adversary, learner="uniform"):
    return optmdp.run(mdp, adversary, learner, episodes=K).regret


def test_arrays_files_and_functions_replay_a_built_in_adversary(tmp_path):
    mdp = signed_mdp()
    thetas = np.array([mdp.decoy if k < 0.3 * K else mdp.theta for k in range(K + 5)])
    np.save(tmp_path / "losses.npy", np.asfortranarray(thetas.astype(">f8")))
    expected = regret(mdp, "switching", "lsvi-ucb")
    for adversary in thetas, thetas.tolist(), tmp_path / "losses.npy", lambda k: thetas[k]:
        assert regret(mdp, adversary, "lsvi-ucb") == pytest.approx(expected)


@pytest.mark.parametrize("spec", ["lock", "continuous", "riverswim:features=low-rank"])
def test_vectors_are_for_the_features_that_learners_see(spec):
    mdp = make_mdp(spec).finest
    theta = mdp.features.fit(mdp.losses)
    expected = K * (mdp.value(uniform_policy()) - mdp.plan()[1])
    assert regret(spec, lambda k: theta) == pytest.approx(expected)


def test_one_vector_may_serve_all_layers():
    thetas = np.random.default_rng(0).random((K, 4))
    expected = regret("random", np.stack([thetas] * 3, axis=1))
    assert regret("random", thetas) == pytest.approx(expected)
    assert regret("random", lambda k: thetas[k]) == pytest.approx(expected)


def test_a_file_takes_options_and_names_the_result(tmp_path):
    np.save(tmp_path / "losses.npy", np.ones((K, 4), bool))
    spec = f"{tmp_path / 'losses.npy'}:noise=true"
    assert optmdp.run("random", spec, "uniform", episodes=K).adversary == spec


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    ("spec", "value", "message"),
    [
        ("lock", np.inf, "episode 41 has inf at layer 2, coordinate 3"),
        ("continuous", -1e200, "episode 41 has -1e.200 at layer 2"),
        ("random", np.nan, "episode 41 has NaN"),
    ],
)
def test_a_loss_that_is_no_number_is_placed(spec, value, message, as_function):
    mdp = make_mdp(spec).finest
    thetas = np.full((K, mdp.horizon, 4), 0.5)
    thetas[41, 2, 3] = value
    with pytest.raises(InputError, match=message):
        regret(spec, (lambda k: thetas[k]) if as_function else thetas)


@pytest.mark.parametrize(
    ("adversary", "message"),
    [
        (np.zeros((K - 1, 3, 4)), "49 of 50 episodes"),
        (np.zeros((K, 4, 3)), r"give \(K, H, d\) = \(K, 3, 4\)"),
        (np.zeros(4), r"give \(K, H, d\)"),
        (np.zeros((K, 4), complex), "real numbers"),
        (lambda k: np.zeros(3), r"episode 0 has shape \(3,\)"),
        (lambda k: None, "episode 0 must be"),
        (lambda mdp, k: np.zeros(4), "one argument"),
        ("missing.npy", "cannot read missing.npy"),
        (3, "not an adversary"),
    ],
)
def test_refusals_name_the_cause(adversary, message):
    with pytest.raises(InputError, match=message):
        regret("random", adversary)


def test_damaged_files_are_refused(tmp_path):
    path = tmp_path / "losses.npy"
    np.save(path, np.zeros((K, 4)))
    whole = path.read_bytes()
    for content in b"", whole[:9], whole[:60], whole[:-1], whole.replace(b"(", b"["), b"0,1\n" * 9:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"losses\.npy is damaged"):
            regret("random", path)
    np.save(path, np.array([None] * K))
    with pytest.raises(InputError, match="pickled"):
        regret("random", path)


def test_a_raw_sequence_of_the_wrong_shape_is_refused():
    class Short(Adversary):
        def losses(self, mdp, episodes, rng):
            return LossSequence(lambda _, table: table, iter([np.zeros((K, 3, 2))]))

    with pytest.raises(InputError, match=r"give \(n, 3, 4\)"):
        regret("random", Short())
