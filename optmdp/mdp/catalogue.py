"""From a spec to an MDP."""

from dataclasses import replace
from pathlib import Path

from optmdp.errors import InputError, unknown
from optmdp.mdp.base import MDP
from optmdp.mdp.csv_files import CsvFile
from optmdp.mdp.families import Family
from optmdp.specs import build, parse_spec

FAMILIES = {
    "random": "optmdp.mdp.families:Random",
    "lock": "optmdp.mdp.families:Lock",
    "riverswim": "optmdp.mdp.families:RiverSwim",
    "deepsea": "optmdp.mdp.families:DeepSea",
    "continuous": "optmdp.mdp.continuous:Continuous",
}
SOURCES = {
    "GYMNASIUM-ID": "optmdp.mdp.toy_text:ToyText",
    "FILE.csv": "optmdp.mdp.csv_files:CsvFile",
}


def make_mdp(spec: str | Path | MDP) -> MDP:
    """The MDP of a built-in name, a Gymnasium id, a file, or a plug-in, `package.module:Class`."""
    made = _from_spec(str(spec)) if isinstance(spec, str | Path) else spec
    made = made.build() if isinstance(made, Family) else made
    if not isinstance(made, MDP):
        remedy = "give a spec, or build one with optmdp.mdp.from_arrays or from_gymnasium"
        raise InputError(f"a {type(made).__name__} is not an MDP: {remedy}")
    return made


def _from_spec(spec: str) -> object:
    name, options = parse_spec(spec)
    listing = ",".join(f"{key}={value}" for key, value in options.items())
    if name.lower().endswith(".csv"):
        return replace(CsvFile(**options).read(Path(name)), name=f"{name}:{listing}")
    if name in FAMILIES or ":" in name:
        return build("MDP", spec, FAMILIES)
    from optmdp.mdp import toy_text

    if identifier := toy_text.resolve_id(name):
        return replace(toy_text.from_id(identifier, options), name=f"{identifier}:{listing}")
    raise unknown("MDP", name, [*FAMILIES, *toy_text.known_ids(), "a .csv file"])
