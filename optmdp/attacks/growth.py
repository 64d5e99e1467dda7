"""Attacks at several K, and how the worst regret found grows with K."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from optmdp.attacks.outcome import Attack
from optmdp.errors import InputError
from optmdp.experiments.plan.grid import BANDIT
from optmdp.experiments.report.intervals import estimate
from optmdp.experiments.report.replicates import Exponent, grouped
from optmdp.experiments.store.outputs import Outputs
from optmdp.files import write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Growth(list[Attack]):
    """A list of attacks. `Growth(first + second)` joins two learners, MDPs or feedbacks."""

    def curves(self) -> dict[tuple[str, str], list[Attack]]:
        """The attacks on each MDP and `Attack.victim`, in order of K."""
        groups = grouped(self, lambda found: (found.mdp, found.victim))
        return {key: sorted(each, key=lambda found: found.episodes) for key, each in groups.items()}

    def slopes(self) -> dict[tuple[str, str], Exponent | None]:
        """The exponent of regret in K, for each MDP and learner."""
        return {key: fitted_slope(curve) for key, curve in self.curves().items()}

    def summary(self) -> list[dict[str, Any]]:
        """Each attack's names and numbers, with the slope of its curve, ready for JSON."""
        slopes = self.slopes()
        return [
            found.summary() | {"slope": fit and fit.slope, "slope_margin": fit and fit.margin}
            for found in self
            for fit in [slopes[found.mdp, found.victim]]
        ]

    def figure(self) -> "Figure":
        """The worst regret found against K, on logarithmic axes, with a panel for each MDP."""
        from optmdp.attacks.growth_plot import growth_figure
        from optmdp.experiments.report.figures import drawing

        curves = self.curves()
        with drawing(name for key in curves for name in key):
            return growth_figure(curves, {key: slope_in_words(curves[key]) for key in curves})

    def save(self, path: str | Path) -> list[Path]:
        """Write the figure, to a .png or .pdf file. Returns the paths written.

        For worst.npy, each sequence goes to a file like worst-psrl-1000.npy, and the figure to
        worst.png.
        """
        from optmdp.experiments.report.figures import drawing, rendered

        path = Path(path).expanduser()
        check_suffix(path)
        kind = path.suffix.lower()
        with drawing(name for key in self.curves() for name in key):
            picture = rendered(self.figure(), "pdf" if kind == ".pdf" else "png")
        if kind != ".npy":
            write_whole(path, picture)
            return [path]
        outputs = Outputs(path.parent)
        for found in self:
            outputs.write(f"{path.stem}-{self._label(found)}.npy", found.npy())
        outputs.write(f"{path.stem}.png", picture)
        return outputs.written

    def _label(self, found: Attack) -> str:
        """What tells an attack's file from the others', such as psrl-1000 or psrl-total-1000."""
        mdps = [found.mdp] if len({each.mdp for each in self}) > 1 else []
        feedbacks = [] if found.feedback == BANDIT else [found.feedback]
        words = [quote(name, safe="=,") for name in (*mdps, found.learner, *feedbacks)]
        return "-".join([*words, str(found.episodes)])


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".npy"):
        raise InputError(f"cannot write {path}: end its name in .png, .pdf or .npy")


def slope_in_words(curve: list[Attack]) -> str:
    fit = fitted_slope(curve)
    words = f"slope {fit.slope:z.2f} ± {fit.margin:.2f}" if fit else "no slope"
    left_out = sum(not found.has_regret for found in curve)
    return words + (f", no regret at {left_out} of {len(curve)} K" if left_out else "")


def fitted_slope(curve: list[Attack]) -> Exponent | None:
    """Fit the log of the mean regret to log K, over those K at which there is regret.

    An attack may succeed on some seeds and fail on others, so single seeds have no logarithm.
    The interval is the delta method's: a seed's regret r counts as log(mean) + r / mean - 1.
    """
    curve = [found for found in curve if found.has_regret]
    episodes = [found.episodes for found in curve]
    if len(set(episodes)) < 2:
        return None
    seeds = min(found.seeds for found in curve)
    regrets = np.array([[run.regret for run in found.results[:seeds]] for found in curve])
    means = np.array([[found.regret] for found in curve])
    logs = np.log(means) + (regrets - regrets.mean(axis=1, keepdims=True)) / means
    slope = estimate(np.polyfit(np.log(episodes), logs, 1)[0])
    return Exponent(slope.mean, slope.margin, episodes[0], episodes[-1], seeds)
