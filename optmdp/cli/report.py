"""`optmdp report`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(help="Filled by optmdp run --out.")] = Path("results"),
    maths: Annotated[
        bool, typer.Option("--math", help="Set what labels have between dollar signs as maths.")
    ] = False,
) -> None:
    """Write one HTML page on a folder of results, with figures and tables for a paper."""
    from optmdp.cli.watch import percentage, plain_warnings
    from optmdp.experiments import write_report

    with plain_warnings(), percentage("Drawing the figures") as progress:
        page = write_report(folder, progress, math=maths)
    print(f"Report   {page}")
    print(f"Figures  {folder / 'figures'}, as PDF and PNG")
    print(f"Tables   {folder / 'tables'}, as LaTeX, and as CSV beside the report")
