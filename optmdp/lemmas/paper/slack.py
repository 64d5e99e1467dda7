"""The slack that Lemma 5 needs, against n and d, beside the paper's radius."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from optmdp.errors import InputError
from optmdp.lemmas.check import verify
from optmdp.lemmas.paper.feasibility import SOLVER, TRUTH, Feasibility
from optmdp.models.estom import paper_radius

SAMPLES = [10**power for power in range(1, 9)]
DIMENSIONS = [2, 4, 8, 16, 32]
FIXED_SAMPLES, FIXED_DIMENSION = 10**5, 4
LABELS = [
    "the paper's radius, K = n",
    "needed by the true witnesses",
    "needed by the solver's point",
]


class Slack(NamedTuple):
    radius: float
    truth: float
    solver: float


def slack_needed(dimension: int, samples: int, seed: int = 0) -> Slack:
    """The largest left side of (9) over Lemma 5's trials, on a `random` MDP."""
    mdp, radius = f"random:dimension={dimension}", paper_radius(dimension, samples)
    (report,) = verify(Feasibility(samples=samples), mdp=mdp, solver="native", seed=seed, search=0)
    ratios = {finding.claim.rpartition(", n")[0]: finding.ratio or 0 for finding in report.claims}
    return Slack(radius, radius * ratios[TRUTH], radius * ratios[SOLVER])


def plot_slack(path: str | Path, seed: int = 0) -> None:
    """Draw it into an image file, whose suffix gives the format."""
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure

    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot draw into {path}: end its name with .png, .svg or .pdf")
    by_samples = [slack_needed(FIXED_DIMENSION, n, seed) for n in SAMPLES]
    by_dimension = [slack_needed(d, FIXED_SAMPLES, seed) for d in DIMENSIONS]
    panels: list[tuple[str, Sequence[int], list[Slack]]] = [
        (f"samples n, at d = {FIXED_DIMENSION}", SAMPLES, by_samples),
        (f"dimension d, at n = {FIXED_SAMPLES:,}", DIMENSIONS, by_dimension),
    ]
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, x, slacks) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        axes.loglog(x, slacks, marker="o", label=LABELS)
        axes.set(xlabel=name)
        axes.grid(alpha=0.3)
    figure.axes[1].set_xticks(DIMENSIONS, map(str, DIMENSIONS))
    figure.axes[1].minorticks_off()
    figure.axes[0].set(ylabel="slack in (9)")
    figure.axes[0].legend(loc="lower left")
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): check the path") from None
