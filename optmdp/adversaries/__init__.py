"""Adversaries: who chooses the losses."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from optmdp import defaults
from optmdp.adversaries.base import Adversary, LossSequence, Played
from optmdp.adversaries.spreadsheet import LossSheet
from optmdp.adversaries.stored import LossArray, LossFile, Stored
from optmdp.adversaries.vectors import Episode, LossFunction, VectorAdversary
from optmdp.arrays import finite_array
from optmdp.errors import InputError, unknown
from optmdp.specs import build, load_object, parse_spec

__all__ = [
    "ADVERSARIES",
    "Adversary",
    "AdversaryLike",
    "Episode",
    "LossArray",
    "LossFile",
    "LossFunction",
    "LossSequence",
    "LossSheet",
    "Played",
    "Stored",
    "VectorAdversary",
    "default_episodes",
    "make_adversary",
]

ADVERSARIES = {
    "stationary": "optmdp.adversaries.mixing:Stationary",
    "switching": "optmdp.adversaries.mixing:Switching",
    "alternating": "optmdp.adversaries.mixing:Alternating",
    "phased": "optmdp.adversaries.mixing:Phased",
    "trap": "optmdp.adversaries.mixing:Trap",
    "drifting": "optmdp.adversaries.mixing:Drifting",
    "corrupted": "optmdp.adversaries.mixing:Corrupted",
    "reacting": "optmdp.adversaries.reacting:Reacting",
}
_FILES: dict[str, type[Stored]] = {".npy": LossFile, ".csv": LossSheet, ".tsv": LossSheet}

AdversaryLike: TypeAlias = str | Path | Adversary | ArrayLike | Callable[..., Any]


def make_adversary(spec: AdversaryLike) -> Adversary:
    """The adversary of a built-in name, a file or a plug-in, `package.module:Class`.

    An array of loss vectors is taken too, and so is a function from the episode's number to one.
    """
    made: Any = _from_spec(str(spec)) if isinstance(spec, str | Path) else spec
    if isinstance(made, type):
        made = made() if issubclass(made, Adversary) else None
    elif isinstance(made, np.ndarray):
        made = LossArray(array=made)
    elif isinstance(made, list | tuple) or hasattr(made, "__array__"):
        made = LossArray(array=finite_array("losses", made))
    elif callable(made):
        made = LossFunction(function=made)
    if not isinstance(made, Adversary):
        remedy = "give a spec, an array (K, H, d), a function of the episode, or a VectorAdversary"
        raise InputError(f"{repr(spec)[:60]} is not an adversary: {remedy}")
    return made


def default_episodes(adversary: Adversary) -> int:
    """K where the user gives none: the usual one, or all of a file or array that is shorter."""
    if isinstance(adversary, Stored):
        return max(1, min(defaults.EPISODES, adversary.rows() * adversary.repeat))
    return defaults.EPISODES


def _from_spec(spec: str) -> object:
    name, options = parse_spec(spec)
    if reader := _FILES.get(Path(name).suffix.lower()):
        return reader(**{**options, "path": name})
    if ":" not in name and name not in ADVERSARIES:
        raise unknown("adversary", name, [*ADVERSARIES, "a .csv or .npy file"])
    if ":" in name and inspect.isfunction(function := load_object(name)):
        return LossFunction(**{**options, "function": function})
    return build("adversary", spec, ADVERSARIES)
