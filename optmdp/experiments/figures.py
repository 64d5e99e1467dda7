"""The figures. They are laid out in inches, which is several times faster than a layout engine."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from optmdp.experiments.outputs import Outputs
from optmdp.experiments.series import ROUNDING, Series, exponent, grouped

COLOURS = [
    *("#1f6fb4", "#e8710a", "#1a9850", "#d62839", "#8456c4"),
    *("#17b3c9", "#8c5a3c", "#e467b5", "#a8a614", "#1c2541"),
]
MARKERS = "osD^vPX<>*h"  # one more than the colours, so that the pairs do not repeat
UNIFORM: dict[str, Any] = {"color": "#8a8f98", "linestyle": (0, (4, 2)), "linewidth": 1.3}
DPI = 130
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#8a8f98",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "font.size": 9,
    "grid.color": "#e9ebee",
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3; embedding is slow, so there is one face only
    "text.parse_math": False,  # a label's dollar signs are text
    "xtick.color": "#555a63",
    "ytick.color": "#555a63",
}

Styles = Mapping[str, dict[str, Any]]
Panels = Mapping[str, Sequence[Series]]  # by title


@contextmanager
def drawing(texts: Iterable[str] = ()) -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's own Matplotlib settings."""
    plain = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"}
    with rc_context(plain | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def rendered(figure: Figure, kind: str = "png") -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=DPI)
    return content.getvalue()


def save(figure: Figure, path: Path) -> Path:
    """Returns where it went, which is elsewhere if `path` is a file of the user's."""
    return Outputs(path.parent).write(path.name, rendered(figure, path.suffix[1:]))


def styles(learners: Iterable[str]) -> Styles:
    """A colour and a marker for each learner, to keep through every figure."""
    return {
        name: {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}
        for index, name in enumerate(dict.fromkeys(learners))
    }


def regret_figure(title: str, panels: Panels, looks: Styles) -> Figure:
    """Regret so far against the episode: the mean over seeds, one standard deviation each way."""
    figure, frames = _sheet(title, panels, looks, "episode", "regret (lower is better)")
    for axes, members in zip(frames, panels.values(), strict=True):
        k = members[0].runs[0].curve.episodes
        uniform = np.mean([run.curve.uniform_regret for s in members for run in s.runs], axis=0)
        axes.plot(k, uniform, zorder=3, **UNIFORM)
        for index, series in enumerate(members):
            curves = np.array([run.curve.regret for run in series.runs])
            mean, look = curves.mean(axis=0), looks[series.learner]
            marks = k.searchsorted(k[-1] * (1 - (np.arange(3) + index / len(members)) / 3.5))
            axes.plot(k, mean, markevery=marks.tolist() if len(members) > 1 else [-1], **look)
            if len(curves) > 1:
                spread = curves.std(axis=0, ddof=1)
                band = mean - spread, mean + spread
                axes.fill_between(k, *band, color=look["color"], alpha=0.15, linewidth=0)
        if len(panels) == len(members) == 1:
            for value, colour in [(uniform[-1], UNIFORM["color"]), (mean[-1], look["color"])]:
                font = {"color": colour, "size": 10, "ha": "right"}
                axes.annotate(
                    amount(value), (k[-1], value), (-4, 6), "data", "offset points", **font
                )
        axes.set_xlim(0, k[-1] * 1.02)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(short)
    return figure


def growth_figure(title: str, panels: Panels, looks: Styles) -> Figure:
    """Final regret against K on logarithmic axes, where it is positive, with the fitted lines."""
    figure, frames = _sheet(title, panels, looks, "episodes, K", "regret (geometric mean)")
    for axes, members in zip(frames, panels.values(), strict=True):
        axes.set(xscale="log", yscale="log")
        by_length = grouped(members, lambda series: series.episodes)
        uniform = [(K, by_length[K][0].uniform_regret) for K in sorted(by_length)]
        uniform = [(K, regret) for K, regret in uniform if regret > ROUNDING * K]
        axes.plot(*np.reshape(uniform, (-1, 2)).T, zorder=3, **UNIFORM)
        for learner, lengths in grouped(members, lambda series: series.learner).items():
            shown = [s for s in lengths if s.regrets.min() > ROUNDING * s.episodes]
            K, look = np.array([series.episodes for series in shown]), looks[learner]
            centres = np.array([np.log(series.regrets).mean() for series in shown])
            axes.plot(K, np.exp(centres), linestyle="", **look)
            if fit := exponent(lengths):
                line = centres.mean() + fit.slope * (np.log(K) - np.log(K).mean())
                axes.plot(K, np.exp(line), color=look["color"], linewidth=1.2)
        if not any(len(np.asarray(line.get_xdata())) for line in axes.lines):
            axes.set(xlim=(min(by_length) / 2, max(by_length) * 2), ylim=(1, 10))
            axes.text(0.5, 0.5, "no positive regret", ha="center", transform=axes.transAxes)
        for axis in (axes.xaxis, axes.yaxis):
            decades = np.ptp(np.log10(axis.get_view_interval()))
            axis.set_major_locator(LogLocator(subs=(1,) if decades > 2 else (1, 2, 5)))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(short)
        if len(by_length) <= 5:
            axes.set_xticks(sorted(by_length))
    return figure


def time_figure(shares: Mapping[str, Mapping[str, float]]) -> Figure:
    """For each learner, the share of its time in each phase."""
    names = [_shortened(name, 44) for name in shares]
    left, width, height = 0.3 + 0.075 * max(map(len, names)), 9.0, 0.9 + 0.28 * len(shares)
    figure = Figure((width, height))
    axes = figure.add_axes((left / width, 0.35 / height, 0.97 - left / width, 1 - 0.8 / height))
    rows, start = np.arange(len(shares)), np.zeros(len(shares))
    phases = dict.fromkeys(phase for share in shares.values() for phase in share)
    shades = ["#1f4e79", "#4f93c9", "#a9cce8", "#f2b56b", "#d9822b", "#c5c9d0"]
    for index, phase in enumerate(phases):
        lengths = np.array([100 * share.get(phase, 0) for share in shares.values()])
        axes.barh(rows, lengths, 0.7, start, color=shades[index % len(shades)], label=phase)
        start += lengths
    axes.set_yticks(rows, names)
    axes.set(xlim=(0, 100), ylim=(len(shares) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:.0f}%")
    axes.grid(False)
    figure.legend(loc="upper center", ncols=len(phases), frameon=False)
    return figure


def amount(value: float, beside: float = 0.0) -> str:
    """Three digits, or whole units from 100 on; no finer than the larger number `beside` it."""
    size = max(abs(value), abs(beside))
    decimals = max(0, 2 - math.floor(math.log10(size))) if size > 1e-9 else 0
    return f"{value:z,.{decimals}f}"


_engineering = EngFormatter(sep="")


def short(value: float, _: object = None) -> str:
    return (
        _engineering(value) if abs(value) >= 1000 else f"{value:.3g}".replace("-", "\N{MINUS SIGN}")
    )


def _shortened(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _sheet(title: str, panels: Panels, looks: Styles, x: str, y: str) -> tuple[Figure, list[Axes]]:
    """An empty frame for each panel, under the title and over one legend."""
    count = len(panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    width, tall = {1: (7.0, 3.4), 2: (10.0, 2.9), 3: (11.5, 2.5)}[columns]
    wide, letters = (width - 0.3) / columns, int(11.5 * (width / columns - 0.9))
    headings = [
        "\n".join(_shortened(line, letters) for line in heading.splitlines()) for heading in panels
    ]
    step = tall + 0.65 + 0.17 * max(heading.count("\n") + 1 for heading in headings)

    present = {series.learner for members in panels.values() for series in members}
    keys = [(name, Line2D([], [], **look)) for name, look in looks.items() if name in present]
    keys.append(("uniform policy", Line2D([], [], **UNIFORM)))
    names = [textwrap.fill(_shortened(name, 140), 70) for name, _ in keys]
    longest = min(70, max(map(len, names)))
    across = max(1, min(len(keys), 6, int(width / (0.7 + 0.07 * longest))))
    lines = -(-len(keys) // across) * max(name.count("\n") + 1 for name in names)
    top, height = 0.4, 0.4 + rows * step + 0.2 * lines + 0.15

    figure = Figure((width, height))
    heading = _shortened(title, int(9 * width))
    figure.text(0.8 / width, 1 - 0.3 / height, heading, size=12.5)
    handles = [handle for _, handle in keys]
    figure.legend(handles, names, loc="lower center", ncols=across, frameon=False)
    frames = []
    for index, heading in enumerate(headings):
        row, column = divmod(index, columns)
        left, bottom = 0.8 + column * wide, height - top - (row + 1) * step + 0.5
        axes = figure.add_axes((left / width, bottom / height, (wide - 0.7) / width, tall / height))
        axes.set_title(heading)
        axes.set_xlabel(x if index + columns >= count else "")
        axes.set_ylabel("" if column else y)
        frames.append(axes)
    return figure, frames


def plot_runs(series: Sequence[Series], path: Path, most: int = 12) -> tuple[Path, bool]:
    """One sheet with a panel for each MDP, adversary and K. False if `most` were too few."""
    groups = grouped(series, lambda s: (s.mdp, f"against {s.adversary}", f"K = {s.episodes:,}"))
    one_mdp = len({mdp for mdp, _, _ in groups}) == 1
    panels = {
        ("" if one_mdp else f"{mdp}\n") + f"{adversary}, {length}": members
        for (mdp, adversary, length), members in list(groups.items())[:most]
    }
    title = f"Regret on {series[0].mdp}" if one_mdp else "Regret"
    with drawing():
        path = save(regret_figure(title, panels, styles(s.learner for s in series)), path)
    return path, len(groups) <= most
