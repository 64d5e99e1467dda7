"""`optmdp compare`."""

import sys
import textwrap
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optmdp import defaults
from optmdp.cli.output import JsonFlag, option, print_json, print_table, progress_bar
from optmdp.errors import InputError

if TYPE_CHECKING:
    from optmdp.comparison import Comparison


def command(
    recording: Annotated[
        Path | None, typer.Argument(help="A recording to replay, in place of making one.")
    ] = None,
    mdp: Annotated[list[str], option("Record on this MDP.", "SPEC", "two of random")] = [],
    learner: Annotated[list[str], option("Record this learner.", "SPEC", "every model")] = [],
    model: Annotated[
        list[str], option("Pose this model, or load it for a recording.", "NAME")
    ] = [],
    adversary: Annotated[str, option("Record against this.", "SPEC")] = defaults.ADVERSARY,
    feedback: Annotated[str, option("Record under this.", "SPEC")] = "bandit",
    episodes: Annotated[float, option("The length of each recorded run.", "K")] = 1e4,
    seed: Annotated[int, option("Its seed.", "N")] = 0,
    keep: Annotated[int, option("Solves of each model to keep from a run.", "N")] = 4,
    solver: Annotated[list[str], option("A backend to replay on.", "SPEC", "all installed")] = [],
    accuracy: Annotated[list[str], option("low, medium, high or a gap.", "LEVEL", "medium")] = [],
    time_limit: Annotated[float, option("For one solve.", "SECONDS")] = 5.0,
    batch: Annotated[int, option("Problems to replay from each solve.", "N")] = 4,
    out: Annotated[Path | None, option("Save recording, rows and figures here.", "DIR")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Replay the problems that learners solve on several backends, and certify every answer."""
    from optmdp.comparison import Recording, compare, standard_recording
    from optmdp.comparison.replay import entrants
    from optmdp.experiments.store.outputs import Outputs
    from optmdp.experiments.store.records import check_writable
    from optmdp.models import model_class

    if recording and (mdp or learner):
        raise InputError("a recording brings its own problems: drop it, or --mdp and --learner")
    kinds = list(map(model_class, model))
    entrants(solver, accuracy)  # a bad name is refused before anything is run
    if out:
        check_writable(out)
    if recording:
        problems = Recording.load(recording)
    else:
        problems = standard_recording(
            mdp, learner, adversary, episodes, seed, keep, kinds, feedback
        )
    with ExitStack() as stack:
        bar = cache(lambda total: stack.enter_context(progress_bar("replaying", total)))
        comparison = compare(
            problems, solver, accuracy, time_limit, batch, lambda done, total: bar(total)(done)
        )
    if as_json:
        print_json(comparison.summary())
    else:
        _print(comparison)
    if out:
        kept = Outputs(out).write("recording.npz", problems.to_bytes())
        names = ", ".join(path.name for path in [kept, *comparison.save(out)])
        print(f"Saved in {out}: {names}", file=sys.stderr)


def _print(comparison: "Comparison") -> None:
    rows = [
        {
            "model": row["model"],
            "solver": row["solver"],
            "asked": f"{row['accuracy']:.0e}",
            "solved": f"{row['solved']}/{row['problems']}",
            "worst gap": f"{row['max_gap']:.0e}",
            "distance": f"{row['max_distance']:.0e}".replace("nan", "-"),
            "error": f"{row['median_error']:.2g}".replace("nan", "-"),
            "build ms": 1e3 * row["build_seconds"],
            "solve ms": 1e3 * row["solve_seconds"],
            "mean ms": 1e3 * row["mean_seconds"],
            "warm ms": 1e3 * row.get("warm_mean_seconds", float("nan")),
        }
        for row in comparison.summary()
    ]
    settings = comparison.settings
    print(*(f"From: {source}" for source in settings["sources"]), sep="\n")
    one_level = len({row["asked"] for row in rows}) == 1
    columns = [key for key in rows[0] if not (one_level and key == "asked")]
    title = f"Certified to a gap of {rows[0]['asked']}" if one_level else ""
    print_table(columns, [[row[key] for key in columns] for row in rows], title)
    limit = settings["time_limit"]
    print("build, solve: totals over cold starts. distance: from the best-certified answer.")
    print("error: the median over solves of an occupancy's worst L1 distance from the truth.")
    print(f"mean, warm: shifted geometric means a problem; a failed solve counts as {limit:g} s.")
    failures = {
        (trial.model, trial.solver, trial.status): trial.solver_status
        for trial in comparison.trials
        if trial.status != "optimal"
    }
    for (model, solver, status), words in failures.items():
        print(f"{model} on {solver}: {status} ({words})")
    versions = ", ".join(f"{name} {version}" for name, version in settings["versions"].items())
    print(textwrap.fill(f"On one thread of {settings['cpu']}, with {versions}.", 100))
