"""The command line. Commands import what they need when they run, so that help is instant."""

import sys

import typer

from optmdp.cli import compare, export, inspect, listing, report, run, verify
from optmdp.errors import InputError, OptmdpError

app = typer.Typer(
    help="Learning in adversarial linear MDPs with bandit feedback.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command("run")(run.command)
app.command("inspect")(inspect.command)
app.command("verify")(verify.command)
app.command("compare")(compare.command)
app.command("export")(export.command)
app.command("report")(report.command)
app.command("list")(listing.command)


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 1 for any other failure."""
    if "" not in sys.path:
        sys.path.append("")  # plug-ins in the current folder, which cannot shadow a library
    try:
        return int(app(arguments, prog_name="optmdp", standalone_mode=False) or 0)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        return _complain(error.format_message(), 2)
    except OptmdpError as error:
        return _complain(str(error), 2 if isinstance(error, InputError) else 1)


def _complain(message: str, status: int) -> int:
    if message:
        print("optmdp:", *message.split(), file=sys.stderr)
    return status
