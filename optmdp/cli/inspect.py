"""`optmdp inspect`."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optmdp import defaults
from optmdp.cli.output import JsonFlag, option, print_json, print_table
from optmdp.errors import InputError
from optmdp.files import spreadsheet_cell, write_whole

if TYPE_CHECKING:
    from optmdp.arrays import Floats
    from optmdp.mdp.names import Names

MOST_NAMES = 12  # in a row of the table; --json has them all

MEANINGS = {
    "dimension": "d",
    "horizon": "H",
    "actions": "A, the most that a state has",
    "states": "in each layer",
    "start_states": "the paper assumes one",
    "start": "the state in which episodes start",
    "terminal_states": "play has ended there, and nothing more is paid",
    "zeta": "misspecification (Definition 3); 0 is exactly linear",
    "psi_norm": "max over h of |sum_s' |psi_h(s')||",
    "theta_norm": "max over h of |theta_h|",
    "norm_bound": "sqrt(d), the paper's bound on both",
    "optimal_loss": "of an episode, under the MDP's own loss or cost",
    "uniform_loss": "the same for the uniform policy",
    "optimal_return": "in the source's units",
    "uniform_return": "the same for the uniform policy",
}


def command(
    mdp: Annotated[str, typer.Argument(help="An MDP spec.")] = defaults.MDP,
    policy: Annotated[Path | None, option("Write the optimal policy here.", "FILE.csv")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Describe an MDP: its sizes, norms, misspecification and optimal value."""
    from optmdp.mdp import describe, make_mdp

    if policy:
        _check_output(policy, mdp)
    made = make_mdp(mdp)
    if policy:
        if made.table is None:
            raise InputError(
                f"{made.name} has no list of states, so no policy table: drop --policy"
            )
        write_whole(policy, _policy_rows(made.finest.plan()[0], made.finest.names))
    facts = describe(made)
    if as_json:
        print_json(facts)
        return
    rows = [(key, _shown(facts[key]), meaning) for key, meaning in MEANINGS.items() if key in facts]
    print_table(["quantity", "value", "meaning"], rows, title=facts["mdp"])
    for note in facts["notes"]:
        print(f"Note: {note}")


def _shown(fact: Any) -> Any:
    if not isinstance(fact, list):
        return fact
    more = f" and {len(fact) - MOST_NAMES:,} more" * (len(fact) > MOST_NAMES)
    return ", ".join(fact[:MOST_NAMES]) + more or None


def _check_output(path: Path, spec: str) -> None:
    from optmdp.experiments.store.outputs import check_not_input
    from optmdp.specs import parse_spec

    check_not_input(path, filter(Path.exists, [Path(parse_spec(spec)[0])]))


def _policy_rows(table: "Floats", names: "Names") -> Iterator[bytes]:
    """CSV, a layer at a time. Actions that tie share a state's probability."""
    states, actions = (
        [
            name if re.fullmatch(r"-?[\d.]*", str(name)) else spreadsheet_cell(name)
            for name in listed
        ]
        for listed in (names.states, names.actions)
    )
    yield b"layer,state,action,probability\n"
    for layer, probabilities in enumerate(table):
        played, text = probabilities.nonzero(), io.StringIO()
        columns = played[0].tolist(), names.slots[played].tolist(), probabilities[played].tolist()
        csv.writer(text, lineterminator="\n").writerows(
            (layer, states[s], actions[a], p)
            for s, a, p in zip(*columns, strict=True)
            if actions[a] != ""  # a terminal state with no rows has nothing to choose
        )
        yield text.getvalue().encode()
