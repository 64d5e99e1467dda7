"""A model's instance as a file for outside solvers."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from optmdp.errors import InputError
from optmdp.models.contract import Capability, Language, Model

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
    }


def export(model: Model[Any], path: str | Path) -> None:
    """Write `model.formulation()` in the format that the suffix names.

    `.lp` and `.mps` hold a Pyomo form under its own names. `.npz` and `.json` hold `conic_data`.
    """
    path, able = Path(path), formats(model)
    suffix = path.suffix.lower()
    if not able:
        raise InputError(f"{model.name} has no convex form to write: give it one in `forms`")
    if suffix not in able:
        raise InputError(f"{model.name} cannot be written as {path}: use {' or '.join(able)}")
    built = model.formulation(able[suffix])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if SUFFIXES[suffix] is Language.PYOMO:
            from pyomo.opt import guess_format

            names = {"symbolic_solver_labels": True}
            if suffix == ".mps":  # GLPK rejects an OBJSENSE section, and the default is to minimise
                names["skip_objective_sense"] = True
            built.write(str(path), guess_format(path.name.lower()), io_options=names)
        elif suffix == ".json":
            data = {key: np.asarray(value).tolist() for key, value in conic_data(built).items()}
            path.write_text(json.dumps(data), encoding="utf-8")
        else:
            with path.open("wb") as file:
                np.savez_compressed(file, **conic_data(built))
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): choose another place") from None


def conic_data(problem: Any) -> dict[str, Any]:
    """A `cvxpy.Problem` as: minimise c'x + offset subject to b - Ax in K.

    A is stored as SciPy stores a CSC matrix. K is in the order and convention of SCS: `z` zeros,
    `l` nonnegatives, second-order cones of sizes `q`, semidefinite cones of orders `s`, and `ep`
    exponential cones. The model's `variables` begin at these `columns` of x, in Fortran order.
    """
    from cvxpy import settings

    options = {"use_quad_obj": False}
    data, chain, inverse = problem.get_problem_data("SCS", ignore_dpp=True, solver_opts=options)
    matrix, cones = data["A"].tocsc(), data["dims"]
    columns, renamed = data[settings.PARAM_PROB].var_id_to_col, chain.compose_var_id_map()
    return {
        "c": data["c"],
        "offset": inverse[-1][settings.OFFSET],
        "b": data["b"],
        "format": "csc",
        **{key: getattr(matrix, key) for key in ("shape", "data", "indices", "indptr")},
        "z": cones.zero,
        "l": cones.nonneg,
        "q": np.array(cones.soc, int),
        "s": np.array(cones.psd, int),
        "ep": cones.exp,
        "variables": list(problem.var_dict),
        "columns": [columns[renamed.get(v.id, [v.id])[0]] for v in problem.var_dict.values()],
    }
