import pytest
from joblib import Parallel, delayed

from optmdp.comparison import instance
from optmdp.solvers import Solvers


def occupancy_on_highs(seed):
    model = instance("estom", "random:states=3,actions=2", seed)
    return Solvers("highs").solve(model).x.occupancy.tolist()  # a pool of its own, as a run has


@pytest.mark.long
def test_highs_in_workers_after_use_in_the_parent_neither_hangs_nor_differs():
    serial = [occupancy_on_highs(seed) for seed in range(8)]
    assert Parallel(2, timeout=120)(map(delayed(occupancy_on_highs), range(8))) == serial
