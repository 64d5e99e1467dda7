"""The plots of runs. They are laid out in inches, which is several times faster than an engine."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from optmdp.experiments.report.figures import (
    COLUMN,
    UNIFORM,
    Styles,
    amount,
    drawing,
    fitted,
    learner_styles,
    letters,
    rendered,
    short,
)
from optmdp.experiments.report.intervals import margins
from optmdp.experiments.report.replicates import (
    Replicates,
    by_problem,
    grouped,
    learner_specs,
    mean_over,
)
from optmdp.experiments.report.sweeps import Sweep, sweeps_of_options
from optmdp.experiments.store.outputs import Outputs

MOST_PANELS = 12  # in the plot of a command's runs
_LETTER, _LINE = 0.066, 0.135  # inches of text
_ACROSS = 42  # letters in a panel's title

Panel = Sequence[Replicates]


def regret_figure(panels: Sequence[Panel], looks: Styles, measure: str = "regret") -> Figure:
    """A measure so far against the episode, with a panel for each problem."""
    figure, frames = _sheet(panels, looks, "Bands")
    for axes, members in zip(frames, panels, strict=True):
        k = members[0].runs[0].curve.episodes
        uniform = np.concatenate([s.curves(f"uniform_{measure}") for s in members]).mean(axis=0)
        axes.plot(k, uniform, zorder=3, **UNIFORM)
        for index, series in enumerate(members):
            curves, look = series.curves(measure), looks[series.learner]
            mean = curves.mean(axis=0)
            marks = k.searchsorted(k[-1] * (1 - (np.arange(3) + index / len(members)) / 3.5))
            axes.plot(k, mean, markevery=marks.tolist() if len(members) > 1 else [-1], **look)
            if len(curves) > 1:
                band = mean - margins(curves), mean + margins(curves)
                axes.fill_between(k, *band, color=look["color"], alpha=0.18, linewidth=0)
        if len(members) == 1:
            for value, colour in [(uniform[-1], UNIFORM["color"]), (mean[-1], look["color"])]:
                font: dict[str, Any] = {"color": colour, "ha": "right"}
                axes.annotate(
                    amount(value), (k[-1], value), (-4, 4), "data", "offset points", **font
                )
        axes.set(xlim=(0, k[-1] * 1.02), xlabel="episode")
        axes.xaxis.set(
            major_locator=MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]), major_formatter=short
        )
        finals = sorted(abs(series.estimate(measure).mean) for series in members)
        crowded = len(finals) > 1 and 8 * finals[1] < max(finals[-1], abs(uniform).max())
        _scale(axes, measure.replace("_", " "), finals[1] if crowded else None)
    return figure


def sweep_figure(sweeps: Sequence[Sweep], looks: Styles) -> Figure:
    """Final regret against K or an option, with a panel for each sweep."""
    panels = [sweep.members for sweep in sweeps]
    specs = learner_specs(series for members in panels for series in members)
    if not specs.keys() <= looks.keys():  # a line through a learner's option has a name of its own
        looks = learner_styles(specs)
    figure, frames = _sheet(panels, looks, "Bars")
    for axes, sweep in zip(frames, sweeps, strict=True):
        at = dict(sorted(grouped(sweep.points, lambda point: point.value).items()))
        uniform = [mean_over((s for _, s in points), "uniform_regret") for points in at.values()]
        axes.plot(list(at), uniform, **UNIFORM)
        for learner, line in grouped(sweep.points, lambda point: point.series.learner).items():
            bars = sorted((value, s.regret, s.estimate().margin or 0) for value, s in line)
            axes.errorbar(*np.transpose(bars), capsize=2, elinewidth=0.8, **looks[learner])
        _swept_axis(axes, sweep, list(at))
        _scale(axes, "final regret", min(abs(series.regret) for series in sweep.members))
    return figure


def _swept_axis(axes: Axes, sweep: Sweep, values: list[float]) -> None:
    """Logarithmic for K, and for values over tenfold apart. 0 then gets a linear stretch."""
    sizes = [abs(value) for value in values if value]
    if sweep.option is None or max(sizes) > 10 * min(sizes):
        if min(values) > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=min(sizes), linscale=0.5)
    axes.xaxis.set(major_formatter=short, minor_locator=NullLocator())
    if len(values) <= 5:
        axes.set_xticks(values)
    label = f"{sweep.option}, at K = {sweep.members[0].episodes:,}"
    if len(label) > _ACROSS:  # there is room for one line, and the title has the spec's name too
        label = f"…{label[-_ACROSS:]}"
    axes.set_xlabel(label if sweep.option else "episodes, K")


def _scale(axes: Axes, name: str, least: float | None) -> None:
    """A linear axis, or one that is logarithmic beyond about `least` on each side of 0."""
    low, high = axes.dataLim.intervaly
    if least is None or not (top := max(-low, high)) > 0:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    else:
        threshold = 10.0 ** round(math.log10(max(least, top / 1e4)))
        axes.set_yscale("asinh", linear_width=threshold / 3)  # no kink to take for a learner's
        steps = np.outer(10.0 ** np.arange(-1, 6), [1, 3] if top < 50 * threshold else [1]).ravel()
        ticks = threshold * steps[steps > 0.2]
        axes.set_yticks([*-ticks, 0, *ticks])
        axes.set_ylim(min(0, 1.4 * low), max(1.4 * high, threshold))
        axes.yaxis.set_minor_locator(NullLocator())
        name += " (asinh scale)"
    axes.yaxis.set_major_formatter(short)
    axes.set_ylabel(name)


def time_figure(shares: Mapping[str, Mapping[str, float]]) -> Figure:
    """For each learner, the share of its time in each phase."""
    height = 0.75 + 0.34 * len(shares)
    figure = Figure((COLUMN, height))
    axes = figure.add_axes((0.04, 0.25 / height, 0.9, 1 - 0.7 / height))
    rows, start = np.arange(len(shares)), np.zeros(len(shares))
    phases = dict.fromkeys(phase for share in shares.values() for phase in share)
    shades = ["#1f4e79", "#4f93c9", "#a9cce8", "#f2b56b", "#d9822b", "#c5c9d0"]
    for index, phase in enumerate(phases):
        lengths = np.array([100 * share.get(phase, 0) for share in shares.values()])
        axes.barh(rows, lengths, 0.4, start, color=shades[index % len(shades)], label=phase)
        start += lengths
    for row, name in enumerate(shares):
        axes.text(1, row - 0.28, fitted(name, 16).replace("\n", " "))
    axes.set(xlim=(0, 100), ylim=(len(shares) - 0.6, -0.7), yticks=[])
    axes.xaxis.set_major_formatter("{x:.0f}%")
    axes.grid(False)
    figure.legend(loc="upper center", ncols=3, frameon=False, handlelength=1)
    return figure


def _sheet(panels: Sequence[Panel], looks: Styles, spread: str) -> tuple[Figure, list[Axes]]:
    """An empty frame, a column wide, for each panel, over one legend and a word on the `spread`."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, width = -(-len(panels) // columns), columns * COLUMN
    titles = [
        f"{fitted(first.mdp, _ACROSS)}\n{fitted(f'against {first.problem.against}', _ACROSS)}"
        for first, *_ in panels
    ]
    tall = 1.75
    step = tall + 0.52 + _LINE * max(title.count("\n") + 1 for title in titles)

    present = {series.learner for members in panels for series in members}
    keys = {name: Line2D([], [], **look) for name, look in looks.items() if name in present}
    names = [*(fitted(name, _ACROSS) for name in keys), "uniform policy"]
    across = max(1, min(len(names), int(width / (0.4 + _LETTER * max(map(letters, names))))))
    down = -(-len(names) // across)
    lines = max(
        sum(name.count("\n") + 1.15 for name in names[first : first + down])
        for first in range(0, len(names), down)
    )
    height = rows * step + _LINE * lines + 0.25

    figure = Figure((width, height))
    figure.legend(
        [*keys.values(), Line2D([], [], **UNIFORM)],
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, 1 - rows * step / height),
        ncols=across,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1.6,
        handletextpad=0.5,
        labelspacing=0.35,
    )
    counts = sorted({len(series.runs) for members in panels for series in members})
    seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
    note = (
        f"{spread}: 95% intervals of the mean over {seeds} seeds" if counts != [1] else "One seed"
    )
    figure.text(0.5, 0.06 / height, note, ha="center", size=7, color="#555a63")
    frames = []
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        left, bottom = 0.62 + column * COLUMN, height - (row + 1) * step + 0.43
        axes = figure.add_axes(
            (left / width, bottom / height, (COLUMN - 0.75) / width, tall / height)
        )
        axes.set_title(title, x=-0.1)
        frames.append(axes)
    return figure, frames


def plot_runs(series: Sequence[Replicates], looks: Styles, folder: Path) -> dict[Path, bool]:
    """A sheet of the problems, and one of any sweeps. Returns whether each had room for all."""
    sheets: dict[str, tuple[Callable[..., Figure], Sequence[object]]] = {
        "regret.png": (regret_figure, list(by_problem(series).values())),
        "sweep.png": (sweep_figure, sweeps_of_options(series)),
    }
    outputs, whole = Outputs(folder), {}
    with drawing(name for s in series for name in (*s.problem, s.learner)):
        for name, (draw, panels) in sheets.items():
            if panels:
                path = outputs.write(name, rendered(draw(panels[:MOST_PANELS], looks)))
                whole[path] = len(panels) <= MOST_PANELS
    outputs.sweep("sweep.png")
    return whole
