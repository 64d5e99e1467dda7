"""An attack's figure."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from optmdp.arrays import Floats
from optmdp.episodes import Result
from optmdp.experiments.report.figures import COLOURS, UNIFORM, fitted, short
from optmdp.experiments.report.intervals import margins

MOST_CHANGES = 60  # that one axis can show; past that, a second one shows the first few


def attack_figure(
    title: Sequence[str], traces: Mapping[str, Floats], runs: Mapping[str, Sequence[Result]]
) -> Figure:
    losses = np.array(list(traces.values()))
    changes = np.flatnonzero(np.diff(losses).any(axis=0))
    jumps = np.flatnonzero((abs(np.diff(losses)) > 0.05 * np.ptp(losses)).any(axis=0))
    spans = [losses.shape[1]] + ([jumps[MOST_CHANGES // 3]] if len(jumps) > MOST_CHANGES else [])
    figure = Figure((6.5, 2.6 + 1.5 * len(spans)), layout="constrained")
    *above, below = figure.subplots(len(spans) + 1, height_ratios=[1] * len(spans) + [1.5])
    for axes, span in zip(above, spans, strict=True):
        k = np.r_[0, changes[changes < span - 1] + 1, span - 1]
        for name, loss, look in zip(traces, losses, [{"color": COLOURS[0]}, UNIFORM], strict=True):
            axes.step(k, loss[k], where="post", label=name, **look | {"linewidth": 1})
        axes.set(xlim=(0, span), ylabel="an episode's loss")
    above[0].set_title("\n".join(fitted(line, 90) for line in title))
    for (name, results), colour in zip(runs.items(), [COLOURS[3], COLOURS[1]], strict=False):
        k, curves = results[0].curve.episodes, np.array([run.curve.regret for run in results])
        mean, margin = curves.mean(axis=0), margins(curves)
        below.plot(k, mean, color=colour, label=name)
        below.fill_between(k, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
    band = "means over fresh seeds, with their 95% intervals"
    below.set(xlim=(0, spans[0]), xlabel="episode", ylabel="regret", title=band)
    for axes in figure.axes:
        axes.xaxis.set_major_formatter(short)
        axes.yaxis.set_major_formatter(short)
    figure.legend(
        handles=[*above[0].lines, *below.lines], loc="outside lower center", ncols=4, frameon=False
    )
    return figure
