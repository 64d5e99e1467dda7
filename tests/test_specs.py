import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optmdp import InputError, run
from optmdp.learners import make_learner
from optmdp.specs import parse_spec, whole_number, write_spec


@pytest.mark.parametrize(
    ("spec", "name", "options"),
    [
        ("lock", "lock", {}),
        (" lock : horizon = 3 , seed=1", "lock", {"horizon": "3", "seed": "1"}),
        ("my.module:Class", "my.module:Class", {}),
        ("my.module:Class:rate=2", "my.module:Class", {"rate": "2"}),
        ("logdet-ftrl:minimiser=my.module:Class", "logdet-ftrl", {"minimiser": "my.module:Class"}),
        (r"C:\runs\n=5\table.csv:horizon=3", r"C:\runs\n=5\table.csv", {"horizon": "3"}),
        (
            "Lake:gains=(1,-1),map=[[S,F],[H,G]],n=2",
            "Lake",
            {"gains": "(1,-1)", "map": "[[S,F],[H,G]]", "n": "2"},
        ),
        ('m:A:path="a=1,b=2/x.npy",n=2', "m:A", {"path": "a=1,b=2/x.npy", "n": "2"}),
    ],
)
def test_names_and_values_may_hold_colons(spec, name, options):
    assert parse_spec(spec) == (name, options)


@given(st.dictionaries(st.text("abc", min_size=1), st.text("a1,:=/.[)", min_size=1), max_size=3))
def test_a_written_spec_reads_back(options):
    assert parse_spec(write_spec("module:Class", options)) == ("module:Class", options)


def test_an_object_gives_its_spec_back():
    learner = make_learner("logdet-ftrl:baseline=no,preset=practical,eta=2e1")
    assert str(learner) == "logdet-ftrl:eta=20.0,baseline=false"
    assert make_learner(str(learner)) == learner


def test_a_count_may_be_written_with_an_exponent():
    assert make_learner("logdet-ftrl:tau=1.5e2,memory=1e3") == make_learner(
        "logdet-ftrl:tau=150,memory=1000"
    )
    with pytest.raises(InputError, match="fractional"):
        make_learner("logdet-ftrl:tau=1.25e1")


def test_an_option_may_be_a_multiple_of_the_rules_value():
    learner = make_learner("logdet-ftrl:eta=2x,tau=0.5x")
    assert make_learner(str(learner)) == learner != make_learner("logdet-ftrl")
    usual, scaled = (run("random", learner=one, episodes=400) for one in ("logdet-ftrl", learner))
    changed = {"eta": 2 * usual.parameters["eta"], "tau": usual.parameters["tau"] // 2}
    assert (changed | {"adapt": True}).items() <= scaled.parameters.items()
    limited = run("random", learner="logdet-ftrl:eps_cov=1e3x,tau=1e-9x", episodes=20).parameters
    assert (limited["eps_cov"], limited["tau"]) == (1, 1)


def test_a_large_numpy_seed_is_not_rounded():
    assert whole_number("seed", np.uint64(2**62 + 1), 0, 2**63) == 2**62 + 1
