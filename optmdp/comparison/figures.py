"""A comparison's two figures, with a panel for each model and accuracy. Both show cold starts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from optmdp.arrays import Floats
from optmdp.comparison.trials import TimedSolve
from optmdp.experiments.report.figures import drawing, rendered, styles
from optmdp.experiments.report.replicates import grouped

_COLUMNS = 3


def performance_ratios(trials: Sequence[TimedSolve]) -> dict[str, Floats]:
    """Each solver's sorted times over the best for the same solve; infinite where it failed."""
    times = {(t.solver, t.solve): t.seconds for t in trials if t.status == "optimal"}
    solvers, solves = dict.fromkeys(t.solver for t in trials), {trial.solve for trial in trials}
    table = np.array([[times.get((one, solve), np.inf) for solve in solves] for one in solvers])
    best = table.min(axis=0)
    return dict(zip(solvers, np.sort(table / np.where(best < np.inf, best, 1)), strict=True))


def plot_profiles(trials: Sequence[TimedSolve]) -> bytes:
    """Dolan and Moré's profiles: the share of solves done within a factor of the fastest."""
    labels = "time over the fastest", "share of solves"
    with drawing():
        figure = Figure(layout="constrained")
        for axes, panel, style in _panels(figure, trials, *labels):
            ratios = performance_ratios(panel)
            edge = 2 * max(ratio[ratio < np.inf].max(initial=1) for ratio in ratios.values())
            for solver, ratio in ratios.items():
                done = ratio[ratio < np.inf]
                shares = np.r_[0 : len(done) + 1, len(done)] / len(ratio)
                line = {"label": solver, "markevery": slice(1, -1), **style[solver]}
                axes.step(np.r_[1, done, edge], shares, where="post", **line)
            axes.set(ylim=(-0.03, 1.03))
        return rendered(figure)


def plot_sizes(trials: Sequence[TimedSolve]) -> bytes:
    """Each certified solve's time against its size, with a line through the medians."""
    with drawing():
        figure = Figure(layout="constrained")
        for axes, panel, style in _panels(figure, trials, "numbers in the model", "time a solve"):
            solved = [trial for trial in panel if trial.status == "optimal"]
            for solver, own in grouped(solved, lambda t: t.solver).items():
                ordered = sorted(own, key=lambda t: t.size)
                alike = grouped(ordered, lambda t: round(2 * np.log2(t.size))).values()
                medians = [np.median([(t.size, t.seconds) for t in some], axis=0) for some in alike]
                axes.plot(*np.transpose(medians), label=solver, **style[solver])
                points = [t.size for t in own], [t.seconds for t in own]
                axes.plot(*points, linestyle="", alpha=0.3, **style[solver])
            axes.set_yscale("log")
            axes.yaxis.set(major_formatter=EngFormatter("s"), minor_formatter=NullFormatter())
            if solved:
                axes.set_xlim(min(t.size for t in solved) / 4, max(t.size for t in solved) * 4)
        return rendered(figure)


def _panels(
    figure: Figure, trials: Sequence[TimedSolve], across: str, up: str
) -> Iterator[tuple[Axes, list[TimedSolve], Any]]:
    """Yield each panel to be drawn, and then add the legend."""
    panels = grouped((t for t in trials if t.start == "cold"), lambda t: (t.model, t.accuracy))
    columns, rows = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    figure.set_size_inches(3.8 * columns + 1.2, 2.9 * rows)
    style, legend = styles(t.solver for t in trials), dict[str, Any]()
    for place, ((model, accuracy), panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, xscale="log", xlabel=across, ylabel=up)
        axes.set_title(f"{model}, to a gap of {accuracy:g}")
        plain = FuncFormatter(lambda value, _: f"{value:,g}")
        axes.xaxis.set(major_formatter=plain, minor_formatter=NullFormatter())
        yield axes, panel, style
        lines, names = axes.get_legend_handles_labels()
        legend |= zip(names, lines, strict=True)
    figure.legend(legend.values(), legend, loc="outside right upper", frameon=False)
