"""An agent's arguments: checked, and as its files keep them."""

import re
from dataclasses import MISSING, dataclass, fields, replace
from math import prod
from typing import Any

import numpy as np

from optmdp.episodes.feedback.settings import MAX_DELAY
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.learners import LEARNERS, Learner
from optmdp.mdp import checks, limits
from optmdp.mdp.policies.labels import Choices, Columns, is_list, names_of
from optmdp.solvers.catalogue import BACKENDS
from optmdp.specs import whole_number

PATIENCE, OPEN_BYTES = 100_000, 2**28  # by default, open episodes stay within both
_STEP_BYTES = 600  # that an open step takes in memory, beside its state

# Specs that import no module and start no program.
_HARMLESS = {
    "learner": re.compile(r"[\w-]+(:\w+=[^:]*)?"),
    "solver": re.compile(rf"(auto|native|{'|'.join(BACKENDS)})(:accuracy=[\w.+-]+)?"),
}


@dataclass(frozen=True)
class Settings:
    """Those with a default are not in files of format 1."""

    learner: str
    solver: str
    dimension: int | None
    horizon: int
    actions: int
    episodes: int | None
    terminal_loss: float | None
    shared_transitions: bool
    shared_losses: bool
    seed: int
    context: int | None = None
    columns: Columns | None = None  # if they were named in advance
    choices: Choices | None = None
    patience: int = 0

    @classmethod
    def checked(cls, **given: Any) -> "Settings":
        """From an agent's arguments, where names may stand for a size, or from a file's."""
        if missing := [f.name for f in fields(cls) if f.default is MISSING and f.name not in given]:
            raise InputError(f"it has no {missing[0]}")
        if (given["dimension"] is None) == (given.get("context") is None):
            raise InputError(
                "give either context, the size of one vector for all actions, or dimension, the "
                "size of each action's own"
            )
        size = "dimension" if given["dimension"] is not None else "context"
        for count, names in (size, "columns"), ("actions", "choices"):
            if is_list(given[count]):
                given[names], given[count] = given[count], len(given[count])
            given[count] = whole_number(count, given[count], 1, 10**9)
            if given.get(names) is not None:
                listed = names_of(count, given[names])
                given[names] = tuple(map(str, listed)) if names == "columns" else listed
        given["horizon"] = whole_number("horizon", given["horizon"], 1, 10**9)
        limits.check_size(given["horizon"], 1, given["actions"], given[size])
        given["seed"] = whole_number("seed", given["seed"], 0, 2**63)
        if given["episodes"] is not None:
            given["episodes"] = whole_number("episodes", given["episodes"], 1, MAX_EPISODES)
        if given["terminal_loss"] is not None:
            given["terminal_loss"] = one_number("terminal_loss", given["terminal_loss"])
        for flag in "shared_transitions", "shared_losses":
            given[flag] = bool(given[flag])
        settings = cls(**given)
        if (patience := given.get("patience")) is None:
            patience = max(1, min(PATIENCE, OPEN_BYTES // settings.episode_size))
        return replace(settings, patience=whole_number("patience", patience, 1, MAX_DELAY))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what `act` takes."""
        return (self.context,) if self.context else (self.actions, self.dimension or 0)

    @property
    def state_size(self) -> int:
        return 8 * prod(self.shape) + self.actions

    @property
    def episode_size(self) -> int:
        """The most bytes that an open episode takes in memory."""
        return self.horizon * (self.state_size + _STEP_BYTES)

    def harmless(self, key: str, file: str) -> str:
        """A file's learner or solver. Only the caller may name code that is not built in."""
        if not _HARMLESS[key].fullmatch(spec := str(getattr(self, key))):
            found = f"{file} was made with the {key} {spec}"
            raise InputError(f"{found}, which a file may not ask for: give it to load, as {key}=")
        return spec

    def check_matches(self, theirs: "Settings", file: str) -> None:
        """A file is continued only by the agent that wrote it, on any solver."""
        for key, value in vars(self).items():
            if key != "solver" and (other := getattr(theirs, key)) != value:
                found = f"{file} is from an agent with {key}={other}, not {value}"
                raise InputError(f"{found}: to learn from it, give it to a new one as start_from")


def spec_of(learner: Learner) -> str:
    """How a file names the learner."""
    kind, spec = type(learner), str(learner)
    if LEARNERS.get(learner.name) == f"{kind.__module__}:{kind.__name__}":
        return spec
    return f"plug-in:{kind.__name__}:{spec.partition(':')[2]}".rstrip(":")


def one_number(name: str, given: Any) -> float:
    """A finite number, which may come as an array of one entry."""
    if isinstance(given, float | int) and abs(given) <= checks.MAX_MAGNITUDE:
        return float(given)
    try:
        number = float(
            np.ma.filled(given, np.nan).item()
            if np.ma.is_masked(given)
            else np.asarray(given).item()
        )
    except (TypeError, ValueError, OverflowError):
        shape = getattr(given, "shape", None)
        found = f"has shape {shape}" if shape else f"is {given!r:.40}"
        raise InputError(f"{name} {found}: give one number") from None
    if not abs(number) <= checks.MAX_MAGNITUDE:
        raise InputError(f"{name} is {number}: {checks.WITHIN_LIMIT}")
    return number
