"""`optmdp tune`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optmdp.cli.conclude import concluding
from optmdp.cli.output import ClusterFlag, JobsFlag, JsonFlag, option, print_json, print_table
from optmdp.cli.run import print_results

if TYPE_CHECKING:
    from optmdp.experiments.tuning.tune import Tuning


def command(
    experiment: Annotated[Path, typer.Argument(help="An experiment file, in TOML.")],
    trials: Annotated[int | None, option("For each learner.", "N", 20)] = None,
    feedback: Annotated[list[str], option("Replace the file's feedback.", "SPEC")] = [],
    episodes: Annotated[list[str], option("Replace the file's K.", "K")] = [],
    seeds: Annotated[int | None, option("Test on the seeds 0 to N - 1.", "N")] = None,
    out: Annotated[Path | None, option("Keep everything here, and resume.", "DIR")] = None,
    jobs: JobsFlag = 1,
    cluster: ClusterFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Tune each learner equally, and compare the winners on instances that tuning never saw."""
    from optmdp.cli.watch import percentage, watching
    from optmdp.experiments.tuning.tune import tune

    options: dict[str, Any] = {"trials": trials, "episodes": episodes or None, "seeds": seeds}
    options |= {"feedback": feedback or None, "out": out, "jobs": jobs, "cluster": cluster}
    with watching() as watcher:
        with percentage("Tuning") as progress:
            tuning = tune(experiment, progress=progress, watcher=watcher, **options)
        with concluding(tuning.results, as_json):
            if as_json:
                winners = [winner._asdict() for winner in tuning.winners.values()]
                runs = [record.summary() for record in tuning.results]
                print_json({"winners": winners, "file": str(tuning.file), "runs": runs})
            else:
                _print_winners(tuning)
                print("On the test instances")
                print_results(tuning.results)
            print(f"Winners {tuning.file}", file=sys.stderr if as_json else sys.stdout)


def _print_winners(tuning: "Tuning") -> None:
    rows: list[list[Any]] = []
    for name, winner in tuning.winners.items():
        own = [attempt for attempt in tuning.attempts if attempt.learner == name]
        failed = sum(attempt.error is not None for attempt in own)
        rows.append([name, len(own), failed, own[0].score, winner.score, winner.spec])
    print("On the tuning instances, as dynamic regret over the uniform policy's")
    print_table(["learner", "trials", "failed", "as given", "tuned", "winner"], rows)
    for name, trials, *_ in rows:
        if trials == 1 < max(row[1] for row in rows):
            print(f"{name} has no ranges and was not tuned: give it some in [tune.ranges]")
