import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import optmdp
from optmdp import InputError
from optmdp.mdp import from_table


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ring(states, actions, horizon):
    moves = [
        sparse.eye_array(states, k=a) + sparse.eye_array(states, k=a - states)
        for a in range(actions)
    ]
    return from_table(moves, np.random.default_rng(0).random((states, actions)), horizon=horizon)


@pytest.mark.parametrize(
    "mdp",
    [
        lambda: "riverswim:states=2e7,horizon=2",
        lambda: "Taxi-v4:horizon=10000,max_episode_steps=10000",
        lambda: "random:dimension=2048,horizon=30,states=2",
        lambda: ring(50_000, 2, 500),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_allocated(mdp):
    def refused():
        with pytest.raises(InputError, match="GB, past the limit of 4 GB"):
            optmdp.run(mdp(), episodes=10)

    assert peak_bytes(refused) < 2e8


@pytest.mark.parametrize("learner", ["uniform", "logdet-ftrl", "psrl"])
@pytest.mark.parametrize(
    "mdp", [lambda: ring(500, 8, 20), lambda: "random:dimension=192,horizon=6,states=20"]
)
def test_the_estimate_is_within_reach_of_the_true_peak(monkeypatch, mdp, learner):
    def play():
        optmdp.run(mdp(), "drifting", learner, episodes=6)

    play()  # loading kernels allocates too
    gigabytes = peak_bytes(play) / 1e9
    monkeypatch.setenv("OPTMDP_MEMORY_GB", str(2 * gigabytes))
    play()
    monkeypatch.setenv("OPTMDP_MEMORY_GB", str(0.75 * gigabytes))
    with pytest.raises(InputError, match="past the limit"):
        play()


def test_an_agent_s_own_matrices_are_counted():
    with pytest.raises(InputError, match="GB, past the limit"):
        optmdp.Agent("logdet-ftrl", dimension=2048, horizon=30, actions=2)


def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("OPTMDP_MEMORY_GB", "lots")
    with pytest.raises(InputError, match="OPTMDP_MEMORY_GB is 'lots'"):
        optmdp.make_mdp("lock")
