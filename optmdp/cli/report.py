"""`optmdp report`."""

from pathlib import Path
from typing import Annotated

import typer

from optmdp.cli.output import progress_bar


def command(
    folder: Annotated[Path, typer.Argument(help="Filled by optmdp run --out.")] = Path("results"),
) -> None:
    """Write one HTML page on a folder of results, with its figures as PDF and PNG."""
    from contextlib import ExitStack
    from functools import cache

    from optmdp.cli.watch import plain_warnings
    from optmdp.experiments import write_report

    with plain_warnings(), ExitStack() as stack:
        # Shown with the first figure, so that bad input gets its one line alone.
        bar = cache(lambda: stack.enter_context(progress_bar("Drawing the figures", 100)))
        page = write_report(folder, lambda share: bar()(round(100 * share)))
    print(f"Report   {page}")
    print(f"Figures  {folder / 'figures'}")
    print(f"Tables   {folder / 'finals.csv'}, exponents.csv, runs.csv and curves.csv")
