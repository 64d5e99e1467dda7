"""The figure of the worst regret found against K."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from optmdp.attacks.outcome import Attack
from optmdp.experiments.report.figures import UNIFORM, fitted, learner_styles, short
from optmdp.experiments.report.replicates import grouped

Key = tuple[str, str]  # an MDP, and a learner with its feedback
GUIDES = {0.75: ("¾", (0, (5, 2))), 0.5: ("½", (0, (1, 1.5)))}  # each slope's name and dashes


def growth_figure(curves: Mapping[Key, Sequence[Attack]], slopes: Mapping[Key, str]) -> Figure:
    panels = grouped(curves, lambda key: key[0])
    looks = learner_styles({victim: curve[0].learner for (_, victim), curve in curves.items()})
    figure = Figure((6.5, 3.5 * len(panels)), layout="constrained")
    for axes, mdp in zip(figure.subplots(len(panels), squeeze=False).flat, panels, strict=True):
        axes.set(xscale="log", yscale="log", xlabel="episodes, K", ylabel="worst regret found")
        axes.set_title(fitted(f"Under attack on {mdp}", 70))
        handles = []
        for key in sorted(panels[mdp], key=lambda key: -curves[key][-1].regret):
            points = [(a.episodes, a.regret, a.margin) for a in curves[key] if a.has_regret]
            name = f"{fitted(key[1], 30)}\n{fitted(slopes[key], 30)}"
            K, regret, _ = np.reshape(points, (-1, 3)).T
            look = looks[key[1]]
            handles += axes.plot(K, regret, label=name, zorder=3, **look)
            # Only the means set the limits, since an interval may reach 0.
            bars = axes.vlines([], [], [], look["color"], linewidth=0.9, zorder=3)
            bars.set_segments([[(k, r - m), (k, r + m)] for k, r, m in points])
        _frame(axes, [found for key in panels[mdp] for found in curves[key]])
        axes.legend(
            handles=handles,
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            frameon=False,
            labelspacing=0.9,
        )
    attacks = [found for curve in curves.values() for found in curve]
    runs, seeds = _range([a.budget for a in attacks]), _range([a.seeds for a in attacks])
    note = f"Searches of {runs} runs. Means over {seeds} fresh seeds; bars and ± are 95% intervals."
    figure.supxlabel(note, size=7, color="#555a63")
    return figure


def _range(counts: Sequence[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _frame(axes: Axes, attacks: Sequence[Attack]) -> None:
    """The ticks, and the guides, which fan out from one point and stay below every mean."""
    lengths = sorted({found.episodes for found in attacks})
    span = np.array([lengths[0], lengths[-1]])
    starts = [a.regret * (span[0] / a.episodes) ** max(GUIDES) for a in attacks if a.has_regret]
    for slope, (name, dashes) in GUIDES.items():
        guide = 0.7 * min(starts, default=1) * (span / span[0]) ** slope
        axes.plot(span, guide, color=UNIFORM["color"], linewidth=1, linestyle=dashes)
        end = span[1], guide[1]
        axes.annotate(
            f"slope {name}", end, (4, 0), "data", "offset points", va="center", color="#555a63"
        )
    axes.set_xlim(span[0] / 1.15, span[1] * max(1.15, (span[1] / span[0]) ** 0.16))
    axes.xaxis.set(major_formatter=short, minor_locator=NullLocator())
    if len(lengths) <= 8:
        axes.set_xticks(lengths)
    ticks = LogLocator(subs=(1, 3))
    axes.yaxis.set(major_locator=ticks, major_formatter=short, minor_locator=NullLocator())
