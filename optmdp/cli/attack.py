"""`optmdp attack`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from optmdp import defaults
from optmdp.cli.output import JsonFlag, option, print_json, print_table
from optmdp.errors import InputError

if TYPE_CHECKING:
    from optmdp.attacks.outcome import Attack


def command(
    mdp: Annotated[
        list[str], option("A name, a Gymnasium id or a file.", "SPEC", defaults.ATTACK_MDP)
    ] = [],
    learner: Annotated[list[str], option("Who is attacked.", "SPEC", defaults.LEARNER)] = [],
    episodes: Annotated[str, option("Such as 1e5.", "K")] = str(defaults.ATTACK_EPISODES),
    solver: Annotated[str, option("Who solves the learner's models.", "SPEC")] = "auto",
    budget: Annotated[
        int | None, option("Runs for the search.", "N", "20 to 2,000, by cost")
    ] = None,
    seeds: Annotated[int, option("Measure on the seeds 0 to N - 1.", "N")] = 32,
    seed: Annotated[int, option("Decides the search.", "N")] = 0,
    out: Annotated[
        Path | None, option("Save the sequence, and a plot beside it.", "FILE.npy")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for the loss sequence that is worst for a learner. Repeat a flag to attack several."""
    from optmdp.attacks.attack import attack
    from optmdp.cli.watch import percentage, plain_warnings

    pairs = [
        (m, each) for m in mdp or [defaults.ATTACK_MDP] for each in learner or [defaults.LEARNER]
    ]
    _check(pairs, solver, out)
    options: dict[str, Any] = {"solver": solver, "budget": budget, "seeds": seeds, "seed": seed}
    attacks = []
    for where, victim in pairs:
        with plain_warnings(), percentage(f"Attacking {victim} on {where}") as progress:
            attacks.append(attack(where, victim, episodes, progress=progress, **options))
    with plain_warnings():
        plot = attacks[0].save(out) if out else None
    if as_json:
        print_json([found.summary() for found in attacks])
    else:
        for found in attacks:
            _print(found)
    if plot:
        lines = f"Losses  {out}, for optmdp run --adversary\nPlot    {plot}"
        print(lines, file=sys.stderr if as_json else sys.stdout)


def _check(pairs: list[tuple[str, str]], solver: str, out: Path | None) -> None:
    """Refuse a bad spec or output before the first search."""
    from optmdp.experiments.runner import input_files
    from optmdp.experiments.store.outputs import check_not_input
    from optmdp.experiments.store.records import check_writable

    mdps, learners = zip(*pairs, strict=True)
    inputs = input_files(None, {"mdp": mdps, "learner": learners, "solver": solver})
    if out:
        if len(pairs) > 1:
            raise InputError("--out holds one sequence: give one --mdp and one --learner")
        check_not_input(out, inputs)
        if out.suffix.lower() != ".npy":
            raise InputError(f"--adversary would not read {out}: end its name in .npy")
        check_writable(out.parent)


def _print(found: "Attack") -> None:
    print(f"{found.learner} on {found.mdp}, K = {found.episodes:,}")
    print(f"The worst of {found.budget:,} runs: {found.sequence}")
    uniform = found.uniform_regret
    rows: list[list[Any]] = [["the attack", found.regret, found.margin, uniform, found.seeds]]
    if runs := found.builtin_results:
        name, uniform = f"{found.builtin}, the worst built-in", runs[0].uniform_regret
        rows.append([name, found.builtin_regret, found.builtin_margin, uniform, len(runs)])
    print_table(["against", "regret", "± 95%", "uniform regret", "fresh seeds"], rows)
