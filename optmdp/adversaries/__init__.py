"""Adversaries: who chooses the losses."""

from optmdp.adversaries.base import Adversary, LossSequence
from optmdp.errors import InputError
from optmdp.specs import build

__all__ = ["ADVERSARIES", "Adversary", "LossSequence", "make_adversary"]

ADVERSARIES = {
    "stationary": "optmdp.adversaries.mixing:Stationary",
    "switching": "optmdp.adversaries.mixing:Switching",
    "phased": "optmdp.adversaries.mixing:Phased",
    "trap": "optmdp.adversaries.mixing:Trap",
    "drifting": "optmdp.adversaries.mixing:Drifting",
}


def make_adversary(spec: str | Adversary) -> Adversary:
    """The adversary of a built-in name or a plug-in, `package.module:Class`."""
    made = build("adversary", spec, ADVERSARIES) if isinstance(spec, str) else spec
    if not isinstance(made, Adversary):
        raise InputError(f"a {type(made).__name__} is not an adversary: subclass Adversary")
    return made
