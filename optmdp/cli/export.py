"""`optmdp export`."""

from pathlib import Path
from typing import Annotated

import typer

from optmdp.errors import InputError


def command(
    model: Annotated[str, typer.Argument(help="A name, or package.module:Class.")] = "best-policy",
    mdp: Annotated[str, typer.Option(help="The MDP to pose it on.", metavar="SPEC")] = "random",
    out: Annotated[
        Path | None,
        typer.Option(
            help=".mps or .lp for a Pyomo model; .npz or .json for conic data.",
            metavar="FILE",
            show_default="MODEL.mps or MODEL.npz",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For a model that needs data.", metavar="N")] = 0,
) -> None:
    """Write an instance of a model as a file for outside solvers."""
    from optmdp.comparison.instances import instance
    from optmdp.solvers.export import export, formats
    from optmdp.specs import parse_spec

    problem = instance(model, mdp, seed)
    out = out or Path(problem.name + next(iter(formats(problem)), ""))
    if out.resolve() == Path(parse_spec(mdp)[0]).resolve():
        raise InputError(f"{out} is the MDP's own file: choose another --out")
    export(problem, out)
    print(f"Wrote {model} on {mdp} to {out}")
