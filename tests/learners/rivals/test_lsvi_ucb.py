import numpy as np
import pytest

import optmdp
from optmdp.learners import make_learner
from optmdp.mdp import greedy_policy
from tests.instances import signed_mdp
from tests.learners.driver import arena_and_task


def test_it_is_good_on_a_fixed_loss_and_falls_into_the_trap():
    assert optmdp.run("random", "stationary", "lsvi-ucb", episodes=1e5).ratio < 0.02
    assert optmdp.run("lock", "trap", "lsvi-ucb:scale=false", episodes=1e5).ratio > 0.5


def test_each_policy_is_that_of_a_transcription_from_the_raw_episodes():
    mdp, beta = signed_mdp(), 0.3
    arena, task = arena_and_task(mdp, 100)
    plays, phi = (
        make_learner(f"lsvi-ucb:beta={beta},growth=0,preset=paper").learn(task),
        mdp.features.dense(),
    )
    play, batches = next(plays), []
    for _ in range(30):
        batches.append(arena.play(play))
        play = plays.send(batches[-1])
        s, a, loss = (
            np.hstack([getattr(batch, name) for batch in batches])
            for name in ("states", "actions", "losses")
        )
        q, ahead = np.zeros(mdp.features.shape), 0
        for h in reversed(range(mdp.horizon)):
            x = phi[h, s[h], a[h]]
            inverse = np.linalg.inv(np.eye(mdp.dimension) + x.T @ x)
            bonus = beta * np.sqrt(np.vecdot(phi[h] @ inverse, phi[h]))
            q[h] = (phi[h] @ inverse @ x.T @ (loss[h] + ahead) - bonus).clip(0, mdp.horizon - h)
            ahead = q[h, s[h]].min(axis=-1)
        expected = greedy_policy(lambda *_, q=q: q).table(mdp.features)
        assert play.policy.table(mdp.features) == pytest.approx(expected)
