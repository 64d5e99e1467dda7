"""From a spec to an MDP."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from optmdp.errors import InputError, unknown
from optmdp.mdp.families.finite import Family
from optmdp.mdp.linear import MDP
from optmdp.specs import build, load_object, parse_spec, write_spec

FAMILIES = {
    "random": "optmdp.mdp.families.finite:Random",
    "lock": "optmdp.mdp.families.finite:Lock",
    "riverswim": "optmdp.mdp.families.finite:RiverSwim",
    "deepsea": "optmdp.mdp.families.finite:DeepSea",
    "continuous": "optmdp.mdp.families.continuous:Continuous",
}
SOURCES = {
    "GYMNASIUM-ID": "optmdp.mdp.importers.toy_text:ToyText",
    "FILE.csv": "optmdp.mdp.importers.csv_files:CsvFile",
    "FILE.tsv": "optmdp.mdp.importers.csv_files:CsvFile",
    "FILE.npz": "optmdp.mdp.importers.numpy_files:NpzFile",
}


def make_mdp(spec: str | Path | MDP | Any) -> MDP:
    """The MDP of a built-in name, a Gymnasium id, a file, or a plug-in, `package.module:Class`.

    As in `gymnasium.make`, `module:Name-v0` first imports the module that registers an id.
    A Gymnasium environment with a table is taken too, with its time limit as the horizon.
    """
    made: Any = _from_spec(str(spec)) if isinstance(spec, str | Path) else spec
    if isinstance(made, type) and issubclass(made, Family | MDP):
        made = made()
    if isinstance(made, Family):
        made = made.build()
    elif hasattr(made, "unwrapped"):
        from optmdp.mdp.importers.toy_text import from_gymnasium

        made = from_gymnasium(made)
    if not isinstance(made, MDP):
        raise InputError(
            f"a {type(made).__name__} is not an MDP: give a spec, or build one with "
            "optmdp.mdp.from_table(P, R, horizon=...) or from_arrays(features, psi, theta)"
        )
    return made


def _from_spec(spec: str) -> object:
    name, options = parse_spec(spec)
    label = write_spec(name, options)
    if source := SOURCES.get("FILE" + Path(name).suffix.lower()):
        return load_object(source)(**options).read(Path(name), label)
    if name in FAMILIES:
        return build("MDP", spec, FAMILIES)
    module, _, attribute = name.rpartition(":")
    if module and not names_an_environment(name):
        return build("MDP", spec, FAMILIES)
    from optmdp.mdp.importers import toy_text

    if module and not _is_id(name):
        return replace(toy_text.from_creator(load_object(name), name, options), name=label)
    if module:
        try:
            import_module(module)  # which registers its environments
        except (ImportError, TypeError) as error:
            raise InputError(f"cannot import {module} ({error}): install it") from None
    if identifier := toy_text.resolve_id(attribute):
        label = write_spec(name.removesuffix(attribute) + identifier, options)
        return replace(toy_text.from_id(identifier, options), name=label)
    raise unknown("MDP", name, [*FAMILIES, *toy_text.known_ids(), "a .csv, .tsv or .npz file"])


def names_an_environment(name: str) -> bool:
    """Whether `module:Name` is a Gymnasium id or class, and not a plug-in that makes an MDP."""
    if _is_id(name):
        return True
    return isinstance(found := load_object(name), type) and hasattr(found, "unwrapped")


def _is_id(name: str) -> bool:
    return bool(re.search(r"-v\d+$", name))
