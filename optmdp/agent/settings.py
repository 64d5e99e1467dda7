"""An agent's arguments: checked, and as its files keep them."""

import re
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from optmdp.agent.episode_file import Reader
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.learners import LEARNERS, Learner
from optmdp.mdp import checks, limits
from optmdp.solvers.catalogue import BACKENDS
from optmdp.specs import whole_number

# Specs that import no module and start no program.
_HARMLESS = {
    "learner": re.compile(r"[\w-]+(:\w+=[^:]*)?"),
    "solver": re.compile(rf"(auto|native|{'|'.join(BACKENDS)})(:accuracy=[\w.+-]+)?"),
}


@dataclass(frozen=True)
class Settings:
    learner: str
    solver: str
    dimension: int
    horizon: int
    actions: int
    episodes: int | None
    terminal_loss: float | None
    shared_transitions: bool
    shared_losses: bool
    seed: int

    @classmethod
    def checked(cls, learner: Learner, solver: str, **given: Any) -> "Settings":
        for size in "dimension", "horizon", "actions":
            given[size] = whole_number(size, given[size], 1, 10**9)
        limits.check_size(given["horizon"], 1, given["actions"], given["dimension"])
        given["seed"] = whole_number("seed", given["seed"], 0, 2**63)
        if given["episodes"] is not None:
            given["episodes"] = whole_number("episodes", given["episodes"], 1, MAX_EPISODES)
        if given["terminal_loss"] is not None:
            given["terminal_loss"] = one_number("terminal_loss", given["terminal_loss"])
        for flag in "shared_transitions", "shared_losses":
            given[flag] = bool(given[flag])
        kind, spec = type(learner), str(learner)
        if LEARNERS.get(learner.name) != f"{kind.__module__}:{kind.__name__}":
            spec = f"plug-in:{kind.__name__}:{spec.partition(':')[2]}".rstrip(":")
        return cls(spec, solver, **given)

    @classmethod
    def arguments(cls, read: Reader, learner: object, solver: object) -> dict[str, Any]:
        """The arguments in a file's header. Only the caller may name code that is not built in."""
        if missing := [field.name for field in fields(cls) if field.name not in read.settings]:
            raise read.unreadable(f"has no {missing[0]} in its header")
        arguments = {field.name: read.settings[field.name] for field in fields(cls)}
        for key, value in ("learner", learner), ("solver", solver):
            arguments[key] = str(arguments[key]) if value is None else value
            if value is None and not _HARMLESS[key].fullmatch(arguments[key]):
                found = f"{read.name} was made with the {key} {arguments[key]}"
                raise InputError(
                    f"{found}, which a file may not ask for: give it to load, as {key}="
                )
        return arguments

    @property
    def learner_dimension(self) -> int:
        """d, with the absorbing state's coordinate if there is one."""
        return self.dimension + (self.terminal_loss is not None)

    def check_matches(self, read: Reader) -> None:
        """A file is continued only by the agent that wrote it, on any solver."""
        for key, value in vars(self).items():
            if key != "solver" and (theirs := read.settings.get(key)) != value:
                found = f"{read.name} is from an agent with {key}={theirs}, not {value}"
                raise InputError(f"{found}: to learn from it, give it to a new one as start_from")


def one_number(name: str, given: Any) -> float:
    """A finite number, which may come as an array of one entry."""
    if isinstance(given, float) and abs(given) <= checks.MAX_MAGNITUDE:
        return float(given)
    try:
        number = float(np.asarray(given).item())
    except (TypeError, ValueError, OverflowError):
        shape = getattr(given, "shape", None)
        found = f"has shape {shape}" if shape else f"is {given!r:.40}"
        raise InputError(f"{name} {found}: give one number") from None
    if not abs(number) <= checks.MAX_MAGNITUDE:
        raise InputError(f"{name} is {number}: {checks.WITHIN_LIMIT}")
    return number
