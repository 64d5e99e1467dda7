import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp import InputError
from optmdp.mdp import make_mdp, uniform_policy

HEADER = "idstatefrom,idaction,idstateto,probability,reward\n"
# From state 7, action 1 pays 1 and stays; action 5 gambles on state 9, which pays 4 for ever.
CLEAN = HEADER + "7,1,7,1,1\n7,5,7,0.5,0\n7,5,9,0.5,0\n9,1,9,1,4\n"


@pytest.fixture
def load(tmp_path):
    def load(content, options="horizon=3"):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return make_mdp(f"{path}:{options}")

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper().replace(",", " , "),
        "\n" + CLEAN.replace("\n", ",\n,,,,,\n\n"),
        "\n".join(",".join(f'"{c}"' for c in line.split(",")[::-1]) for line in CLEAN.split()),
        CLEAN.replace("7,5,9,0.5,0", "7,5,9,0.25,-2\n7.0,5,9,2.5e-1,2"),
        CLEAN.replace(HEADER, "state,action,next_state,probability,reward\n"),
        "".join(f"{f'row {i}' * bool(i)},{line}\r" for i, line in enumerate(CLEAN.split())),
    ],
)
def test_files_as_people_save_them(load, content):
    mdp = load(content)
    assert mdp.optimal_return() == pytest.approx(0.5 * 8 + 0.5 * 2.5)
    assert mdp.dimension == 3
    assert_allclose(uniform_policy().table(mdp.features)[0], [[0.5, 0.5], [1, 0]])


def test_the_start_is_named_by_its_id(load):
    assert load(CLEAN, "horizon=3,start=9").optimal_return() == pytest.approx(12)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.encode("utf-16"), "horizon=3", "UTF-8"),
        (CLEAN.replace("0.5", "0,5"), "horizon=3", "line 3 has more values"),
        (CLEAN.replace("9,0.5", "9,0.49"), "horizon=3", "state 7, action 5 sum to 0.99"),
        (CLEAN.replace("1,4", "1,NaN"), "horizon=3", "line 5: reward is 'NaN'"),
        (CLEAN.replace("1,4", "1"), "horizon=3", "line 5: reward is empty"),
        (CLEAN.replace("7,0.5", "7,1.5").replace("9,0.5", "9,-0.5"), "horizon=3", "-0.5"),
        (CLEAN.replace("reward", "reward,Reward"), "horizon=3", "reward appears twice"),
        (CLEAN.replace("1,4", '1,"4,5"'), "horizon=3", "line 5 has a decimal comma"),
        (CLEAN.replace("7,1,7,1,1", "\n\n7,1,7,1,x"), "horizon=3", "line 4: reward is 'x'"),
        ("", "horizon=3", "empty"),
        (HEADER, "horizon=3", "no rows"),
        (CLEAN, "horizon=3,start=8", "no state 8"),
        (CLEAN, "start=7", "needs the option horizon"),
    ],
)
def test_refusals_name_the_cause(load, content, options, message):
    with pytest.raises(InputError, match=message):
        load(content, options)


def test_several_models_in_one_file_need_a_choice(load):
    content = "idoutcome," + HEADER + "0,0,0,0,1,2\n1,0,0,0,1,5\n"
    with pytest.raises(InputError, match="idoutcome"):
        load(content)
    assert load(content, "horizon=3,outcome=1").optimal_return() == 15


def test_losses_are_taken_as_they_are(load):
    mdp = load("state,action,next_state,probability,loss\n0,0,0,1,0.25\n0,1,0,1,0.5\n")
    assert mdp.plan()[1] == 0.75


def test_a_table_without_rewards_has_no_losses(load):
    mdp = load("idstatefrom,idaction,idstateto,probability\n0,0,0,1\n")
    assert mdp.value(uniform_policy(), np.ones((3, 1, 1))) == 3
    with pytest.raises(InputError, match="no losses"):
        mdp.plan()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("machine.csv:start=1,horizon=20", -4.776839916136879),
        ("riverswim.csv:start=9,horizon=30", 413.4747550671238),
        ("ruin.csv:start=5,horizon=10", 5.151949669999999),
        ("inventory1.csv:start=10,horizon=10", 253.9186406087558),
        ("machine_replacement.csv:start=0,horizon=20", -11.181125827598592),
    ],
)
def test_published_tables_give_pymdptoolbox_s_optimum(public_mdps, spec, expected):
    assert make_mdp(f"{public_mdps}/{spec}").optimal_return() == pytest.approx(expected, abs=1e-9)
