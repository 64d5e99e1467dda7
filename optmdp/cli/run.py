"""`optmdp run`."""

from itertools import product
from typing import Annotated

import typer

from optmdp import defaults
from optmdp.cli.output import JsonFlag, print_json, print_table, progress_bar


def command(
    mdp: Annotated[list[str], typer.Option(help="An MDP spec.")] = [defaults.MDP],
    adversary: Annotated[list[str], typer.Option()] = [defaults.ADVERSARY],
    learner: Annotated[list[str], typer.Option()] = [defaults.LEARNER],
    solver: Annotated[list[str], typer.Option()] = ["auto"],
    episodes: Annotated[list[float], typer.Option()] = [defaults.EPISODES],
    seeds: Annotated[int, typer.Option(min=1)] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Run learners and measure their exact regret. Repeat a flag to make a grid."""
    from optmdp.episodes import run

    results = []
    for settings in product(mdp, adversary, learner, solver, episodes, range(seeds)):
        with progress_bar(" ".join(map(str, settings)), int(settings[4])) as progress:
            results.append(run(*settings, progress=progress))
    if as_json:
        print_json([result.summary() for result in results])
        return
    columns = ["mdp", "adversary", "learner", "solver", "seed", "regret", "uniform_regret", "ratio"]
    print_table(columns, [[getattr(result, key) for key in columns] for result in results])
