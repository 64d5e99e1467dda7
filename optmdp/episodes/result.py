"""What a run returns."""

from dataclasses import dataclass
from typing import Any

from optmdp.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Curve:
    """Regret against the best fixed policy for the episodes so far."""

    episodes: Ints
    regret: Floats
    uniform_regret: Floats


@dataclass(frozen=True, eq=False)
class Result:
    """One run. It is plain data, and holds no solver."""

    mdp: str
    adversary: str
    learner: str
    solver: str
    episodes: int
    seed: int
    regret: float
    uniform_regret: float
    seconds: float
    class_gap: float | None  # with a policy class: the regret that its best member has too
    regret_error: float | None  # on an infinite MDP: how far two quadratures disagree
    parameters: dict[str, Any]  # the learner's constants
    solved: list[dict[str, Any]]  # who solved what, how well and how fast
    phases: dict[str, float]  # seconds
    notes: list[str]
    curve: Curve

    @property
    def ratio(self) -> float:
        """Regret over the uniform policy's; NaN if that policy is as good as any."""
        meaningful = self.uniform_regret > 1e-12 * self.episodes
        return self.regret / self.uniform_regret if meaningful else float("nan")

    def summary(self) -> dict[str, Any]:
        """All but the curve, ready for JSON."""
        return {key: v for key, v in vars(self).items() if key != "curve" and v is not None}

    def __repr__(self) -> str:
        return (
            f"<Result: {self.learner} on {self.mdp} against {self.adversary}, K={self.episodes:,}: "
            f"regret {self.regret:.6g}, uniform {self.uniform_regret:.6g}>"
        )
