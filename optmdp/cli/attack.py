"""`optmdp attack`."""

import sys
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from optmdp import defaults
from optmdp.cli.output import FeedbackFlag, JsonFlag, option, print_json, print_table
from optmdp.errors import InputError

if TYPE_CHECKING:
    from optmdp.attacks.growth import Growth
    from optmdp.attacks.outcome import Attack


def command(
    mdp: Annotated[
        list[str], option("A name, a Gymnasium id or a file.", "SPEC", defaults.ATTACK_MDP)
    ] = [],
    learner: Annotated[list[str], option("Who is attacked.", "SPEC", defaults.LEARNER)] = [],
    feedback: FeedbackFlag = [],
    episodes: Annotated[
        list[str], option("Such as 1e5. Repeat it for a curve.", "K", defaults.ATTACK_EPISODES)
    ] = [],
    solver: Annotated[list[str], option("Who solves the learner's models.", "SPEC", "auto")] = [],
    budget: Annotated[
        list[int], option("Runs for the search, at each K.", "N", "20 to 2,000, by cost")
    ] = [],
    seeds: Annotated[list[int], option("Measure on the seeds 0 to N - 1.", "N", 32)] = [],
    seed: Annotated[list[int], option("Decides the search.", "N", 0)] = [],
    out: Annotated[
        list[Path],
        option("FILE.npy saves the losses and a plot. FILE.png or .pdf, a curve alone.", "FILE"),
    ] = [],
    as_json: JsonFlag = False,
) -> None:
    """Search for the losses that are worst for a learner. The first four flags may be repeated."""
    from optmdp.attacks.attack import attack, lengths_of
    from optmdp.attacks.growth import Growth
    from optmdp.cli.watch import percentage, plain_warnings
    from optmdp.experiments.plan.grid import BANDIT, under

    options = _given_once(solver=solver, budget=budget, seeds=seeds, seed=seed, out=out)
    path, lengths = options.pop("out", None), lengths_of(episodes or [defaults.ATTACK_EPISODES])
    curve = len(lengths) > 1
    specs = mdp or [defaults.ATTACK_MDP], learner or [defaults.LEARNER], feedback or [BANDIT]
    targets = list(dict.fromkeys(product(*specs)))
    _check(targets, options.get("solver", "auto"), path, curve)
    attacks = Growth()
    for where, who, shown in targets:
        with plain_warnings(), percentage(f"Attacking {who}{under(shown)} on {where}") as progress:
            attacks += attack(where, who, lengths, feedback=shown, progress=progress, **options)
    if as_json:
        print_json(attacks.summary() if curve else [found.summary() for found in attacks])
    elif curve:
        _print_curves(attacks)
    else:
        for found in attacks:
            _print(found)
    if path:
        with plain_warnings():
            *sequences, plot = attacks.save(path) if curve else [path, attacks[0].save(path)]
        flags = ["" if a.feedback == BANDIT else f" --feedback {a.feedback}" for a in attacks]
        lines = [
            f"Losses  {sequence}, for optmdp run{flag} --adversary"
            for sequence, flag in zip(sequences, flags, strict=False)  # a figure alone has none
        ]
        print(*lines, f"Plot    {plot}", sep="\n", file=sys.stderr if as_json else sys.stdout)


def _given_once(**flags: list[Any]) -> dict[str, Any]:
    """The value of each flag that was given."""
    for name, values in flags.items():
        if len(values) > 1:
            repeatable = "only --mdp, --learner, --feedback and --episodes may be repeated"
            raise InputError(f"--{name} is given {len(values)} times: {repeatable}")
    return {name: values[0] for name, values in flags.items() if values}


def _check(targets: list[tuple[str, str, str]], solver: str, out: Path | None, curve: bool) -> None:
    """Refuse a bad spec or output before the first search."""
    from optmdp.attacks.growth import check_suffix
    from optmdp.episodes.feedback import make_feedback
    from optmdp.experiments.plan.plug_ins import homes_of, importing
    from optmdp.experiments.runner import input_files
    from optmdp.experiments.store.outputs import check_not_input
    from optmdp.experiments.store.records import check_writable
    from optmdp.learners import make_learner

    mdps, learners, _ = zip(*targets, strict=True)
    inputs = input_files(None, {"mdp": mdps, "learner": learners, "solver": solver})
    with importing(homes_of((learner, Path()) for learner in learners)):
        for _, learner, feedback in targets:
            make_learner(learner).check_feedback(make_feedback(feedback).name)
    if not out:
        return
    check_not_input(out, inputs)
    if curve:
        check_suffix(out)
    elif len(targets) > 1:
        remedy = "give one --mdp, one --learner and one --feedback"
        raise InputError(f"with one K, --out holds one sequence: {remedy}")
    elif out.suffix.lower() != ".npy":
        raise InputError(f"--adversary would not read {out}: end its name in .npy")
    check_writable(out.parent)


def _print_curves(attacks: "Growth") -> None:
    from optmdp.attacks.growth import slope_in_words

    header = ["K", "regret", "± 95%", "uniform regret", "worst built-in", "runs", "sequence"]
    for (mdp, learner), curve in attacks.curves().items():
        print(f"{learner} on {mdp}, {curve[0].seeds} fresh seeds: {slope_in_words(curve)}")
        rows = [
            [
                a.episodes,
                a.regret,
                a.margin,
                a.uniform_regret,
                a.builtin_regret,
                a.budget,
                a.sequence,
            ]
            for a in curve
        ]
        print_table(header, rows)


def _print(found: "Attack") -> None:
    print(f"{found.victim} on {found.mdp}, K = {found.episodes:,}")
    print(f"The worst of {found.budget:,} runs: {found.sequence}")
    uniform = found.uniform_regret
    rows: list[list[Any]] = [["the attack", found.regret, found.margin, uniform, found.seeds]]
    if runs := found.builtin_results:
        name, uniform = f"{found.builtin}, the worst built-in", runs[0].uniform_regret
        rows.append([name, found.builtin_regret, found.builtin_margin, uniform, len(runs)])
    print_table(["against", "regret", "± 95%", "uniform regret", "fresh seeds"], rows)
