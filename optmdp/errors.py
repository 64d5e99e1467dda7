"""The errors raised on purpose. Each message is one line: the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class OptmdpError(Exception):
    """The base of every error below."""


class InputError(OptmdpError, ValueError):
    """Something the user gave cannot be used. The command line exits with 2."""


class SolveError(OptmdpError):
    """No backend produced an answer that the model's certificate accepts."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    choices = list(choices)
    nearest = get_close_matches(name.lower(), choices, n=1)
    suggestion = f"did you mean {nearest[0]!r}? " if nearest else ""
    listing = f"choose from {', '.join(choices)}" if choices else "there are none to set"
    return InputError(f"unknown {kind} {name!r}: {suggestion}{listing}")


def reraise_interrupt(error: BaseException | None) -> None:
    """Raise the Ctrl-C that caused this error, if one did. Numba and pydantic wrap it in theirs."""
    while isinstance(error, Exception):
        error = error.__cause__
    if isinstance(error, KeyboardInterrupt):
        raise error from None
