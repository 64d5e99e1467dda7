"""What a run returns."""

import json
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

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
        facts = {key: v for key, v in vars(self).items() if key != "curve" and v is not None}
        return dict(json.loads(json.dumps(facts, default=_plain)))

    def to_data(self) -> dict[str, Any]:
        """The whole result, ready for JSON."""
        return self.summary() | {"curve": {key: v.tolist() for key, v in vars(self.curve).items()}}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Result":
        """The inverse of `to_data`. Incomplete data raises KeyError, TypeError or ValueError."""
        episodes, *regrets = np.array([data["curve"][field.name] for field in fields(Curve)], float)
        given = {"class_gap": None, "regret_error": None} | data
        given |= {key: float(data[key]) for key in ("regret", "uniform_regret", "seconds")}
        given["curve"] = Curve(episodes.astype(np.int64), *regrets)
        return cls(**given)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return (
            f"<Result: {self.learner} on {self.mdp} against {self.adversary}, K={self.episodes:,}: "
            f"regret {self.regret:.6g}, uniform {self.uniform_regret:.6g}>"
        )


def _plain(value: Any) -> Any:
    """A learner may leave anything among its parameters."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
