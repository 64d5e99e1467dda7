"""What each setting shows, against the losses written out in full, and what it hides."""

import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import optmdp
from optmdp import InputError
from optmdp.adversaries import make_adversary
from optmdp.episodes.arena import Arena
from optmdp.episodes.driver import drive, start
from optmdp.learners import Learner, Play, make_learner
from optmdp.learners.base import ANY_FEEDBACK
from optmdp.mdp import make_mdp, uniform_policy
from optmdp.solvers import Solvers

LOCK = make_mdp("lock:horizon=2")
LEARNERS = "logdet-ftrl", "tracker", "exp-weights"


def watched(mdp, thetas, feedback, lengths=(7,), units="raw"):
    """The task and the batches of uniform play, in plays of these lengths over and over."""
    tasks, batches = [], []

    class Spy(Learner):
        learns_from = ANY_FEEDBACK

        def learn(self, task):
            tasks.append(task)
            while True:
                for length in lengths:
                    batches.append((yield Play(uniform_policy(), length)))

    Spy.units = units
    optmdp.run(mdp, thetas, Spy(), feedback=feedback)
    return tasks[-1], batches


def vectors(mdp, episodes, seed=0):
    """In sixteenths, so that sums are exact."""
    shape = episodes, mdp.finest.horizon, mdp.finest.dimension
    return np.random.default_rng(seed).integers(17, size=shape) / 16


def arrivals(batches):
    """Each episode's number, the episodes played when it was shown, and what was shown."""
    played = 0
    for batch in batches:
        played += len(batch)
        phi = batch.observed.features.dense() if len(batch.ages) else None
        for n, age in enumerate(batch.ages):
            yield played - 1 - age, played, phi[:, n], batch.observed.losses[:, n]


def numbers_within_reach(*roots):
    found, seen, stack = [], set(), list(roots)
    while stack:
        if id(thing := stack.pop()) in seen or isinstance(thing, type):
            continue
        seen.add(id(thing))
        if isinstance(thing, np.ndarray):
            found.append(thing.ravel().astype(float))
            stack.append(thing.base)
        elif isinstance(thing, float):
            found.append([thing])
        else:
            assert not callable(thing)
            stack.extend(gc.get_referents(thing))
    return np.concatenate(found)


def test_totals_are_the_sums_of_what_bandit_shows():
    thetas = vectors(LOCK, 50)
    (_, steps), (_, totals) = (watched(LOCK, thetas, name) for name in ("bandit", "total"))
    for step, total in zip(steps, totals, strict=True):
        assert_array_equal(total.losses.sum(axis=0), step.losses.sum(axis=0))
        assert not np.ptp(total.losses, axis=0).any()


@given(
    st.sampled_from([LOCK, make_mdp("continuous")]),
    st.integers(0, 30),
    st.floats(0, 1),
    st.lists(st.integers(1, 25), min_size=1, max_size=4),
)
def test_a_loss_comes_once_with_its_own_features_as_soon_as_it_is_due(mdp, by, share, lengths):
    thetas, spec = vectors(mdp, 90), f"delayed:by={by},jitter={int(share * by)},lost=0.2"
    due = {k: played for k, played, *_ in arrivals(watched(mdp, thetas, spec, [1])[1])}
    assert all(abs(played - 1 - k - by) <= share * by for k, played in due.items())
    _, batches = watched(mdp, thetas, spec, lengths)
    ends, shown = np.cumsum([len(batch) for batch in batches]), list(arrivals(batches))
    assert sorted(k for k, *_ in shown) == sorted(k for k in due if due[k] <= ends[-1])
    for k, played, phi, losses in shown:
        assert played == ends[ends.searchsorted(due[k])]
        assert_allclose(losses, np.vecdot(phi, thetas[k]))
    assert all(np.isnan(batch.losses).all() for batch in batches)


def test_random_delays_and_lost_losses_have_the_stated_law():
    _, batches = watched(LOCK, vectors(LOCK, 2000), "delayed:by=3,jitter=2,lost=0.25", [1])
    delays = np.concatenate([batch.ages for batch in batches])
    assert_allclose(np.bincount(delays) / 2000, [0, *[0.15] * 5], atol=0.03)


@pytest.mark.parametrize("mdp", ["random", "continuous"])
def test_full_gives_the_loss_vectors(mdp):
    thetas = vectors(mdp := make_mdp(mdp), 22)
    _, batches = watched(mdp, thetas, "full")
    for batch, own in zip(batches, thetas[:21].reshape(3, 7, *thetas.shape[1:]), strict=True):
        table = mdp.finest.features
        assert_allclose(table.dot(batch.loss_vectors), table.dot(own.mean(axis=0)), atol=1e-6)


@pytest.mark.parametrize("units", ["raw", "valid", "natural"])
@pytest.mark.parametrize("feedback", ["total", "delayed:by=100", "delayed:by=3,lost=1", "bandit"])
def test_no_hidden_loss_is_within_a_learner_s_reach(feedback, units):
    thetas = np.zeros((40, 2, LOCK.dimension))
    thetas[:, 0] = secret = 0.123456
    task, batches = watched(LOCK, thetas, feedback, units=units)
    if feedback == "bandit":  # the search can find it
        assert units == "natural" or secret in numbers_within_reach(*batches)
    else:
        assert task.loss_range is None
        assert secret not in numbers_within_reach(*batches, task.scale, task.unconfirmed_gains)


def actions_taken(thetas, learner, feedback):
    arena, actions = Arena(LOCK, make_adversary(thetas), len(thetas), 0, feedback), []

    def recorded(play):
        actions.append((batch := arena.play(play)).actions)
        return batch

    drive(start(make_learner(learner), arena.task(Solvers("auto"))).plays, arena, play=recorded)
    return np.hstack(actions)


@pytest.mark.parametrize(
    "learner", [*LEARNERS, "log-barrier", "exp-weights:preset=paper,policies=8"]
)
def test_under_total_a_loss_may_move_between_layers_unnoticed(learner):
    thetas = vectors(LOCK, 30 if "paper" in learner else 400)
    moved = thetas + 2**20 * vectors(LOCK, len(thetas), 1)[:, :1, :1] * [[1], [-1]]
    first, second = (actions_taken(each, learner, "total") for each in (thetas, moved))
    assert_array_equal(first, second)


@pytest.mark.parametrize("learner", [*LEARNERS, "psrl", "lsvi-ucb"])
def test_losses_that_have_not_arrived_change_nothing(learner):
    thetas = vectors(LOCK, 400)
    changed = np.concatenate([thetas[:250], -1e6 * thetas[250:]])
    for delay, same in (150, True), (50, False):
        first, second = (
            actions_taken(t, learner, f"delayed:by={delay}") for t in (thetas, changed)
        )
        assert np.array_equal(first, second) == same


@pytest.mark.parametrize("feedback", ["total", "full", "delayed:by=9,jitter=9,lost=0.5"])
def test_regret_does_not_depend_on_what_is_shown(feedback):
    runs = [
        optmdp.run(LOCK, "trap", "uniform", episodes=99, feedback=f) for f in ("bandit", feedback)
    ]
    assert_array_equal(runs[0].curve.regret, runs[1].curve.regret)
    assert runs[1].feedback == feedback


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feedback": "ful"}, "unknown feedback 'ful'"),
        ({"feedback": 300}, "give a spec"),
        ({"feedback": "delayed"}, "needs the option by"),
        ({"feedback": "delayed:by=-1"}, "by=-1"),
        ({"feedback": "delayed:by=2,jitter=3"}, "negative"),
        ({"feedback": "full", "adversary": "trap:noise=true"}, "drop noise"),
        ({"feedback": "full", "learner": "psrl"}, "psrl does not learn from full feedback"),
        ({"feedback": "total", "learner": "logdet-ftrl:preset=paper"}, "it takes bandit$"),
    ],
)
def test_refusals_come_before_the_first_episode(options, message):
    with pytest.raises(InputError, match=message):
        optmdp.run(LOCK, progress=pytest.fail, **options)
