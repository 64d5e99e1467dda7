"""The command line. Commands import what they need when they run, so that help is instant."""

import sys

import typer

from optmdp.cli import attack, compare, export, inspect, listing, report, run, tune, verify
from optmdp.errors import InputError, OptmdpError, reraise_interrupt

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
app.command("tune")(tune.command)
app.command("attack")(attack.command)
app.command("list")(listing.command)


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 1 for any other failure."""
    if "" not in sys.path:
        sys.path.append("")  # plug-ins in the current folder, which cannot shadow a library
    try:
        return _call(arguments)
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except typer.TyperException as error:
        return _complain(error.format_message(), 2)
    except OptmdpError as error:
        return _complain(str(error), 2 if isinstance(error, InputError) else 1)
    except MemoryError as error:
        return _complain(f"out of memory ({error}): use a smaller MDP, or fewer jobs", 1)
    except OSError as error:  # such as output sent to a full disk
        return _complain(str(error), 1)


def _call(arguments: list[str] | None) -> int:
    try:
        return int(app(arguments, prog_name="optmdp", standalone_mode=False) or 0)
    except SystemError as error:
        reraise_interrupt(error)
        raise


def _complain(message: str, status: int) -> int:
    if message:
        print("optmdp:", *message.split(), file=sys.stderr)
    return status
