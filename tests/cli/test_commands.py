import subprocess
import sys

import pytest


def test_run_prints_regret_beside_the_uniform_policy_s(cli):
    done = cli("run", "--mdp", "lock", "--learner", "uniform", "--learner", "logdet-ftrl", "--json")
    uniform, learnt = done.json()
    assert uniform["regret"] == pytest.approx(uniform["uniform_regret"])
    assert learnt["regret"] < 0.1 * learnt["uniform_regret"]
    keys = {"mdp", "adversary", "learner", "solver", "episodes", "seed", "seconds"}
    assert keys <= learnt.keys()


def test_inspect(cli):
    facts = cli("inspect", "CliffWalking-v1:horizon=20", "--json").json()
    sizes = [facts[key] for key in ["dimension", "horizon", "actions", "states"]]
    assert sizes == [192, 20, 4, 48]
    assert facts["optimal_return"] == pytest.approx(-13)
    assert "misspecification" in cli("inspect", "random").out


def test_list_names_everything_that_a_spec_can(cli):
    listed = cli("list").out
    names = ["riverswim", "FILE.csv", "trap", "delayed", "logdet-ftrl", "scs"]
    assert all(name in listed for name in names)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --mdp riverswin", "did you mean 'riverswim'"),
        ("run --mdp random:state=3", "did you mean 'states'"),
        ("run --mdp random:states=0", "states=0"),
        ("run --mdp random:states=3,states=4", "set twice"),
        ("run --mdp random:states=3,big", "key=value"),
        ("run --mdp random:states=1000000000", "past the limit"),
        ("run --mdp lock:actions=30000", "past the limit"),
        ("run --mdp missing.csv:horizon=3", "missing.csv"),
        ("run --mdp CartPole-v1:horizon=3", "no transition table"),
        ("run --adversary evil", "unknown adversary"),
        ("run --learner logdet-ftrl:eta=nan", "eta=nan"),
        ("run --learner logdet-ftrl:preset=fast", "'practical' or 'paper'"),
        ("run --solver highs", "highs cannot solve logdet-step"),
        ("run --episodes 0", "whole number"),
        ("run --episodes 1e30", "whole number"),
        ("run --epsiodes 5", "--episodes"),
        ("inspect lock:horizon=1", "horizon=1"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, arguments, message):
    done = cli(*arguments.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", {"numba", "numpy", "cvxpy", "pyomo"}),
        ("run --mdp lock --episodes 100", {"cvxpy", "pyomo", "pandas", "matplotlib", "gymnasium"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    script = "import sys, optmdp.cli; assert optmdp.cli.main() == 0; print(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments.split()]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert not unwanted & set(printed.splitlines()[-1].split())
