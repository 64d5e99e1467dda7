import csv
import io
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from optmdp import InputError
from optmdp.mdp import make_mdp, uniform_policy
from optmdp.mdp.names import Labels

AWKWARD = Path(__file__).with_name("awkward")
NAMED = "state,action,next_state,probability,reward\n"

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
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("0.5", "50%") + "\t\t\n",
        CLEAN.replace("0.5", '"0,5"').replace("\n7,5", "\r\n7,5"),
        "A state, an action,,,\n,,,,\n# exported\n" + CLEAN.replace("\n9", "\n#7,1,7,1,50\n9"),
        CLEAN.replace(HEADER, "From State,a,s',\"P(s'|s,a)\",Reward [EUR]\n"),
        CLEAN.replace("\n", ",a remark\n").replace("\n7", "\n007").replace("\n9", "\n009"),
        CLEAN.replace("7,", "waiting room,").replace("9,", "NA,"),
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
        (
            CLEAN.replace("1,4", '1,"4,500"'),
            "horizon=3",
            "line 5: the comma in '4,500' could mark decimals or thousands",
        ),
        (CLEAN.replace("7,1,7,1,1", "\n\n7,1,7,1,x"), "horizon=3", "line 4: reward is 'x'"),
        (CLEAN.replace(",", ";").replace(".", ",")[:-1] + ".500", "horizon=3", "line 5.*'4.500'"),
        (CLEAN.replace("7,1,7,1,1", "7,1,7,1,1,2,3"), "horizon=3", "line 2 has more values"),
        (CLEAN.replace("9,1,9", '9,"1,9'), "horizon=3", "line 5 has a quote"),
        (CLEAN + "Total,,,3,5\n", "horizon=3", "line 6: idstateto is empty"),
        (CLEAN.replace("0.5,0\n9", "0.4,0\n9"), "horizon=3", "sum to 0.9"),
        (NAMED + "on,go,Off,1,0\noff,go,off,1,1", "horizon=3", "line 2.*'Off' looks like 'off'"),
        (NAMED + '"(0, 1)",go,"(0,1)",1,0', "horizon=3", "line 2.*looks like"),
        (NAMED + "0.50,go,0.5,1,0", "horizon=3", "'0.5' looks like '0.50'"),
        (NAMED + "on,go,on,0.5,0", "horizon=3", "state on, action go sum to 0.5"),
        (NAMED.replace("\n", ",cost\n") + "0,0,0,1,1,1", "horizon=3", "reward and cost: keep one"),
        (NAMED.replace("\n", ",done\n") + "0,0,0,1,1,2", "horizon=3", "done is '2': give true"),
        ("", "horizon=3", "empty"),
        (HEADER, "horizon=3", "no rows"),
        (CLEAN, "horizon=3,start=8", "no state 8"),
        (CLEAN, "start=7", "needs the option horizon.*NAME:horizon="),
    ],
)
def test_refusals_name_the_cause(load, content, options, message):
    with pytest.raises(InputError, match=message):
        load(content, options)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("named_states", 4),
        ("terminal_without_rows", 1.875),
        ("short_columns_terminal_flag", 7.25),
        ("costs", 10.75),
        ("rounded_thirds", 19 / 3),
        ("end_state_minus_one", 5),
        ("action_ids_with_gaps", 11),
    ],
)
@pytest.mark.parametrize("features", ["one-hot", "low-rank"])
def test_tables_as_people_keep_them(name, expected, features):
    mdp = make_mdp(f"{AWKWARD / name}.csv:horizon=3,features={features}")
    assert (mdp.optimal_return() if mdp.rewards else mdp.plan()[1]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fractions", "line 2: probability is '1/3': give a plain"),
        ("headerless_transitions", "no header.*state,action,next_state,probability"),
        ("wide_one_column_a_successor", "no column next_state.*a row for each possible next state"),
    ],
)
def test_rare_layouts_are_told_which_one_is_read(name, message):
    with pytest.raises(InputError, match=message):
        make_mdp(f"{AWKWARD / name}.csv:horizon=3")


def test_a_penalty_of_a_billion_leaves_the_value_exact():
    mdp = make_mdp(AWKWARD / "shelf_with_penalty.npz")
    assert mdp.optimal_return() == pytest.approx(8.4921875, abs=1e-9)


@pytest.mark.parametrize(
    ("typed", "is_read"),
    [
        ("0.33 0.33 0.33", True),
        ("0.17 0.17 0.17 0.17 0.17 0.17", True),
        ("0.9999 0.00001234 0.00004321", True),  # four significant digits
        ("0.3 0.3 0.3", False),
        ("0.3333 0.3333 0.333", False),
        ("0.95 0.04 0.001", False),
        ("0.02 " * 45, False),  # each may be rounded, but rows are likelier to be missing
    ],
)
def test_only_what_rounding_explains_is_forgiven(load, typed, is_read):
    content = NAMED + "".join(f"0,0,0,{p},1\n" for p in typed.split())
    if is_read:
        assert "rounded" in load(content).notes[0]
    else:
        with pytest.raises(InputError, match="sum to"):
            load(content)


def test_a_flagged_row_ends_the_episode_even_where_its_state_goes_on(load):
    rows = "a,go,a,0.5,1,True\na,go,a,0.5,1,False\n"
    mdp = load(NAMED.replace("\n", ",done\n") + rows)
    assert mdp.optimal_return() == pytest.approx(1 + 0.5 + 0.25)


def test_a_table_without_probabilities_must_be_certain(load):
    assert load("s1,a,s2,r\n0,0,1,2\n1,0,1,3\n").optimal_return() == pytest.approx(8)
    with pytest.raises(InputError, match=r"sum to 2.*'odds'.*no probability column"):
        load("s1,a,s2,odds\n0,0,0,0.5\n0,0,1,0.5\n")


def test_rows_that_cannot_happen_add_no_state_and_no_action(load):
    plain = load(CLEAN + "7,1,99,0,-inf\n")
    assert (plain.states, plain.notes, plain.rewards) == (2, (), load(CLEAN).rewards)
    padded = load(CLEAN + "9,5,7,0,0\n9,5,9,0,0\n")
    assert padded.dimension == 3
    assert "all 0" in padded.notes[0]


def test_further_columns_are_noted(load):
    assert "'Visits'" in load(NAMED.replace("\n", ",Visits\n") + "0,0,0,1,1,12").notes[0]


@pytest.mark.parametrize("title", ["cost_eur", "Cost (ms)", "cost in seconds", "Cost EUR/MWh"])
def test_a_unit_may_follow_a_column_s_name(load, title):
    mdp = load(f"state,action,next_state,cost_centre,{title}\n0,0,0,4711,2.5\n")
    assert mdp.plan()[1] == pytest.approx(3 * 2.5)
    assert "'cost_centre'" in mdp.notes[0]


def test_another_word_after_a_column_s_name_makes_another_column(load):
    assert load("state,action,next_state,reward_std\n0,0,0,2.5\n").theta is None


def test_leading_zeros_are_kept_where_they_tell_states_apart(load):
    mdp = load(NAMED + "0,a,00,0.5,1\n0,a,1,0.5,1\n1,a,01,1,2\n")
    assert sorted(mdp.names.states) == ["0", "00", "01", "1"]
    assert mdp.optimal_return() == pytest.approx(2)


def test_names_lead_back_to_pairs(load):
    names = load(NAMED + "a,to b,b,1,0\na,to c,c,1,0\nb,on,c,1,0\n").names
    states = Labels(np.array([0, 1, 0, 2, 1]), ["b", "a", "z"])
    actions = Labels(np.array([0, 1, 1, 0, 2]), ["on", "to c", "fly"])
    assert np.array(names.pairs(states, actions)).tolist() == [[1, 0, 1, -1, 0], [0, 1, -1, -1, -1]]


def test_inspect_answers_in_the_file_s_own_names(cli, tmp_path):
    table, out = tmp_path / "table.tsv", tmp_path / "policy.csv"
    rows = "0, 0|=1+1|1, 0|1|1\n0, 0|wait|0, 0|1|0\n1, 0|-1|gone|1|5\n"
    table.write_text(NAMED.replace(",", "\t") + rows.replace("|", "\t"))
    facts = cli("inspect", f'{table}:horizon=2,start="0,0"', "--policy", out, "--json").json()
    assert (facts["start"], facts["terminal_states"]) == ("0, 0", ["gone"])
    assert list(csv.reader(out.read_text().splitlines()))[:3] == [
        ["layer", "state", "action", "probability"],
        ["0", "0, 0", "'=1+1", "1.0"],
        ["0", "1, 0", "-1", "1.0"],
    ]
    assert "is an input" in cli("inspect", f"{table}:horizon=2", "--policy", table).err
    assert "no list of states" in cli("inspect", "continuous", "--policy", out).err


def test_an_action_keeps_its_id_where_a_state_lacks_others(cli, tmp_path):
    spec, out = f"{AWKWARD}/action_ids_with_gaps.csv:horizon=3", tmp_path / "policy.csv"
    cli("inspect", spec, "--policy", out)
    assert "0,1,1,1.0" in out.read_text().split()
    assert make_mdp(spec).plan()[0][0, 1].tolist() == [0, 1, 0]


@given(st.randoms(use_true_random=False), st.sampled_from(",;\t"), st.booleans())
def test_any_table_agrees_with_a_recursion_in_fractions(tmp_path_factory, rng, separator, costs):
    states = rng.sample(["3", "-1", "10", "dry", "a, b", "zoé", "a name of some length"], 4)
    rows = [
        (s, a, rng.choice(states), Fraction(p, 4), Fraction(rng.randint(-900, 900), 8))
        for s in states[:3]
        for a in rng.sample(["0", "2", "up", "down"], rng.randint(1, 3))
        for p in (1, 3)
    ]
    rng.shuffle(rows)

    def value(state, steps):
        totals = {}
        for s, a, following, p, pay in rows if steps else []:
            if s == state:
                totals[a] = totals.get(a, 0) + p * (pay + value(following, steps - 1) * 0.75)
        return (min if costs else max)(totals.values(), default=0)

    text, point = io.StringIO(), "," if separator == ";" else "."
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(["State", "Action", "Next", "Prob", "Cost" if costs else "Reward"])
    writer.writerows(
        [*row[:3], *(str(float(x)).replace(".", point) for x in row[3:])] for row in rows
    )
    path = tmp_path_factory.mktemp("any") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    mdp = make_mdp(f'{path}:horizon=3,discount=0.75,start="{states[0]}"')
    found = mdp.plan()[1] if costs else mdp.optimal_return()
    assert found == pytest.approx(value(states[0], 3), abs=1e-9)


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
