"""What an attack found."""

import io
import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.episodes import Result
from optmdp.experiments.plan.grid import under
from optmdp.experiments.report.intervals import estimate
from optmdp.experiments.report.replicates import ROUNDING
from optmdp.experiments.store.outputs import Outputs
from optmdp.files import write_whole
from optmdp.mdp import MDP, uniform_policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Attack:
    """Regrets are means over seeds that the search never saw. A margin is half a 95% interval."""

    mdp: str
    learner: str
    feedback: str
    episodes: int
    sequence: str  # in words
    regret: float
    margin: float
    uniform_regret: float
    dynamic_regret: float
    builtin: str | None  # the worst built-in adversary, if the MDP has a loss for them to use
    builtin_regret: float | None
    builtin_margin: float | None
    seeds: int
    budget: int
    losses: Floats = field(repr=False)  # (K, H, d), or (K, d) for all layers alike
    results: list[Result] = field(repr=False)
    builtin_results: list[Result] = field(repr=False)
    traces: dict[str, Floats] = field(repr=False)  # two policies' expected loss in each episode

    @classmethod
    def of(
        cls,
        mdp: MDP,
        losses: Floats,
        sequence: str,
        budget: int,
        results: list[Result],
        rivals: list[Result],
    ) -> "Attack":
        first, found = results[0], estimate([result.regret for result in results])
        built_in = estimate([result.regret for result in rivals]) if rivals else None
        return cls(
            mdp=first.mdp,
            learner=first.learner,
            feedback=first.feedback,
            episodes=first.episodes,
            sequence=sequence,
            regret=found.mean,
            margin=found.margin or 0.0,
            uniform_regret=first.uniform_regret,
            dynamic_regret=float(np.mean([result.dynamic_regret or 0 for result in results])),
            builtin=rivals[0].adversary if rivals else None,
            builtin_regret=built_in.mean if built_in else None,
            builtin_margin=built_in.margin if built_in else None,
            seeds=len(results),
            budget=budget,
            losses=losses,
            results=results,
            builtin_results=rivals,
            traces=_traces(mdp, losses),
        )

    @property
    def victim(self) -> str:
        """The learner with its feedback, such as "psrl" or "psrl under total"."""
        return self.learner + under(self.feedback)

    @property
    def has_regret(self) -> bool:
        """Whether the regret is positive, and more than rounding."""
        return self.regret > ROUNDING * (self.results[0].uniform_dynamic_regret or math.inf)

    def summary(self) -> dict[str, Any]:
        """The names and numbers, ready for JSON."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def save(self, path: str | Path) -> Path:
        """Write the losses for `--adversary`, and beside them a plot, whose path is returned."""
        from optmdp.experiments.report.figures import drawing, rendered

        path = Path(path).expanduser()
        write_whole(path, self.npy())
        with drawing([self.learner, self.mdp]):
            return Outputs(path.parent).write(f"{path.stem}.png", rendered(self.figure()))

    def npy(self) -> bytes:
        """The losses, as the content of a .npy file."""
        content = io.BytesIO()
        np.save(content, self.losses)
        return content.getvalue()

    def figure(self) -> "Figure":
        """The sequence, above the learner's regret against it and against the worst built-in."""
        from optmdp.attacks.plot import attack_figure

        runs = {"against the attack": self.results}
        runs |= {f"against {self.builtin}": self.builtin_results} if self.builtin else {}
        return attack_figure([f"{self.victim} on {self.mdp}", self.sequence], self.traces, runs)


def _traces(mdp: MDP, losses: Floats) -> dict[str, Floats]:
    finite = mdp.quadratures()[0]
    shape = len(losses), finite.horizon, finite.dimension
    vectors = np.broadcast_to(losses.reshape(len(losses), -1, finite.dimension), shape)
    best, _ = finite.plan(finite.features.dot(vectors.sum(axis=0)))
    policies: dict[str, Any] = {"best fixed policy": best, "uniform policy": uniform_policy()}
    return {
        name: np.einsum("khd,hd->k", vectors, finite.features.sum(finite.occupancy(policy)))
        for name, policy in policies.items()
    }
