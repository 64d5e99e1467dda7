import numpy as np
import pytest

from optmdp.learners.parts.epochs import play_epoch
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.mdp import uniform_policy
from tests.instances import no_constant_mdp, signed_mdp
from tests.learners.driver import arena_and_task


@pytest.mark.parametrize("baseline", [False, True])
@pytest.mark.parametrize("estimator", ["returns", "backups"])
@pytest.mark.parametrize("mdp", [signed_mdp(), no_constant_mdp(), "lock:horizon=3"])
def test_a_long_epoch_gives_the_true_q_up_to_a_constant_a_layer(mdp, estimator, baseline):
    (arena, task), policy = arena_and_task(mdp, 200_000), uniform_policy()
    epoch, history = play_epoch(policy, tau=100_000, gamma=1e-7), History(task)
    batch = arena.play(next(epoch))
    with pytest.raises(StopIteration) as finished:
        epoch.send(batch)
    history.add(batch)
    halves, mdp = finished.value.value, arena.mdp

    if estimator == "returns":
        q = from_returns(halves, baseline)
    else:
        q = Backups(task, history, baseline, pool=False)(halves, policy)
    errors = mdp.features.dot(q) - mdp.q_values(mdp.losses, policy)
    for error, reached in zip(errors, mdp.occupancy(policy) > 0, strict=True):
        assert np.ptp(error[reached]) < 0.02
