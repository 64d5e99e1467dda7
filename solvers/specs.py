"""The grammar of solver specs: `name:key=value,...`, or `model=name:key=value,...,model=...`."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from optmdp.errors import InputError, unknown
from optmdp.models import model_names

EVERY_MODEL = ""


class SolverSpec(NamedTuple):
    name: str  # in lower case, unless it is `package.module:Class`
    options: dict[str, str]


def parse_solvers(spec: str, models: Collection[str] = ()) -> dict[str, SolverSpec]:
    """Each model's solver, or one solver under the key `EVERY_MODEL`.

    After a comma, a known model or one of `models` starts the next solver, and any other key is an
    option of the last. Keys may hold slashes, as SCIP's do.
    """
    by_model = re.match(r"[^:]*=", spec) is not None
    known = [*model_names(), *models] if by_model else []
    solvers: dict[str, SolverSpec] = {}
    options: dict[str, str] = {}
    for item in spec.split(","):
        model = item.partition("=")[0].strip() if by_model else EVERY_MODEL
        if not solvers or model in known:
            if model in solvers:
                raise InputError(f"{spec}: {model} is set twice: keep one")
            if by_model and model not in known:
                raise unknown("model", model, known)
            name, item = _split_name(item.partition("=")[2] if by_model else item)
            solvers[model] = SolverSpec(name if ":" in name else name.lower(), options := {})
            if not item:
                continue
        elif not options:
            if by_model:
                raise unknown("model", model, known)
            raise InputError(f"{spec}: cannot read {item!r}: write name:key=value,key=value")
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise InputError(f"{spec}: cannot read {item!r}: write options as key=value")
        if key in options:
            raise InputError(f"{spec}: {key} is set twice: keep one")
        options[key] = value
    return solvers


def _split_name(text: str) -> tuple[str, str]:
    """A solver's name, and its first option if it has one."""
    found = re.fullmatch(r"([^=]*):([^:=]*=.*)", text, re.DOTALL)
    return (found[1].strip(), found[2]) if found else (text.strip(), "")


def option_value(text: str) -> Any:
    """A flag, a number, or else the text. A count may be written as 1e4."""
    if re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d", text) and float(text) < 2**31:
        return int(float(text)) if float(text).is_integer() else float(text)
    with suppress(ValueError):
        return json.loads(text.lower())
    with suppress(ValueError):
        return float(text)
    return text
