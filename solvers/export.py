"""A model's instance as a file for outside solvers."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from optmdp.errors import InputError
from optmdp.models.contract import Capability, Language, Model, pyomo_objective

SUFFIXES = {
    ".mps": Language.PYOMO,
    ".lp": Language.PYOMO,
    ".npz": Language.CVXPY,
    ".json": Language.CVXPY,
}


def formats(model: type[Model[Any]] | Model[Any]) -> dict[str, str]:
    """The file suffixes that can hold this model, each with the name of the form it takes."""
    convex = [form for form in reversed(model.forms) if Capability.NONCONVEX not in form.needs]
    return {
        suffix: form.name
        for suffix, language in SUFFIXES.items()
        for form in convex
        if form.language is language
        and (language is Language.PYOMO or Capability.INTEGERS not in form.needs)
    }


def export(model: Model[Any], path: str | Path) -> None:
    """Write `model.formulation()` in the format that the suffix names.

    `.lp` and `.mps` hold a Pyomo form under its own names. `.npz` and `.json` hold `conic_data`.
    A maximisation in `.mps` has an OBJSENSE section. HiGHS and SCIP read that. GLPK refuses it,
    and CBC ignores it and minimises, so give those two `.lp`.
    """
    path, able = Path(path), formats(model)
    suffix = path.suffix.lower()
    if not able:
        remedy = "give it a convex one, in Pyomo if it has integers"
        raise InputError(f"{model.name} has no form that a file can hold: {remedy}")
    if suffix not in able:
        raise InputError(f"{model.name} cannot be written as {path}: use {' or '.join(able)}")
    from optmdp.solvers.cvxpy_internals import conic_data

    built = model.formulation(able[suffix])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if SUFFIXES[suffix] is Language.PYOMO:
            _write_pyomo(built, path)
        elif suffix == ".json":
            data = {key: np.asarray(value).tolist() for key, value in conic_data(built).items()}
            path.write_text(json.dumps(data), encoding="utf-8")
        else:
            with path.open("wb") as file:
                np.savez_compressed(file, **conic_data(built))
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): choose another place") from None


def _write_pyomo(model: Any, path: Path) -> None:
    from pyomo.opt import guess_format

    names = {"symbolic_solver_labels": True}
    if path.suffix.lower() == ".mps":  # GLPK rejects OBJSENSE, and the default is to minimise
        names["skip_objective_sense"] = pyomo_objective(model).is_minimizing()
    model.write(str(path), guess_format(path.name.lower()), io_options=names)
    if path.suffix.lower() == ".lp":  # SCIP cannot read the spaces in Pyomo's `x ^ 2`
        path.write_bytes(path.read_bytes().replace(b" ^ 2", b"^2"))
