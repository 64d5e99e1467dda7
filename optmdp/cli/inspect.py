"""`optmdp inspect`."""

from typing import Annotated

import typer

from optmdp import defaults
from optmdp.cli.output import JsonFlag, print_json, print_table

MEANINGS = {
    "dimension": "d",
    "horizon": "H",
    "actions": "A, the most that a state has",
    "states": "in each layer",
    "start_states": "the paper assumes one",
    "zeta": "misspecification (Definition 3); 0 is exactly linear",
    "psi_norm": "max over h of |sum_s' |psi_h(s')||",
    "theta_norm": "max over h of |theta_h|",
    "norm_bound": "sqrt(d), the paper's bound on both",
    "optimal_loss": "of an episode, under the MDP's own loss",
    "uniform_loss": "the same for the uniform policy",
    "optimal_return": "in the source's units",
    "uniform_return": "the same for the uniform policy",
}


def command(
    mdp: Annotated[str, typer.Argument(help="An MDP spec.")] = defaults.MDP,
    as_json: JsonFlag = False,
) -> None:
    """Describe an MDP: its sizes, norms, misspecification and optimal value."""
    from optmdp.mdp import describe, make_mdp

    facts = describe(make_mdp(mdp))
    if as_json:
        print_json(facts)
    else:
        rows = [(key, facts[key], meaning) for key, meaning in MEANINGS.items() if key in facts]
        print_table(["quantity", "value", "meaning"], rows, title=facts["mdp"])
