"""What commands share: flags, tables or JSON on standard output, and progress on standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer


def option(meaning: str, metavar: str, default: object = None) -> Any:
    """A flag. `default` is what help shows in place of the parameter's own."""
    shown = True if default is None else str(default)
    return typer.Option(help=meaning, metavar=metavar, show_default=shown)


JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
FeedbackFlag = Annotated[
    list[str], option("What a learner is shown of the losses.", "SPEC", "bandit")
]
JobsFlag = Annotated[int, option("Worker processes.", "N")]
ClusterFlag = Annotated[str | None, option("Run on this Dask scheduler.", "ADDRESS")]


def print_json(data: Any) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    strict = json.loads(json.dumps(data), parse_constant=lambda _: None)
    print(json.dumps(strict, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(title=Text(title) or None, title_justify="left", box=box.SIMPLE_HEAD)
    for index, name in enumerate(header):
        numeric = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))  # Text: brackets are not markup
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A function to call with the amount done so far."""
    if not sys.stderr.isatty():
        print(label, file=sys.stderr)
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        job = bar.add_task(escape(label), total=total)
        yield lambda done: bar.update(job, completed=done)
