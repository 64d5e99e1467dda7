"""What a run returns."""

import json
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.mdp import Policy

CANCELLED = 0.1  # the share of its dynamic regret below which the uniform policy's may mean nothing


@dataclass(frozen=True, eq=False)
class Curve:
    """The regrets after each of some episodes. The best fixed policy is that for those so far."""

    episodes: Ints
    regret: Floats
    uniform_regret: Floats
    dynamic_regret: Floats | None = None
    uniform_dynamic_regret: Floats | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """One run. But for its policy, which is neither stored nor pickled, it is plain data."""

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
    # Runs saved in format 1 have none of the following.
    dynamic_regret: float | None = None  # against each episode's best policy
    uniform_dynamic_regret: float | None = None
    dynamic_regret_error: float | None = None  # of both, where they are estimated
    value: float | None = None  # an episode's mean expected total, in the source's units and sign
    best_value: float | None = None  # the best fixed policy's
    uniform_value: float | None = None
    policy: Policy | None = None  # the last one played
    feedback: str = "bandit"  # as in all runs saved before format 3

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"policy": None}

    @property
    def ratio(self) -> float:
        """Regret over the uniform policy's; NaN where that is too small to divide by."""
        return self.regret / self.uniform_regret if self._has_ratio() else float("nan")

    @property
    def dynamic_ratio(self) -> float:
        """Dynamic regret over the uniform policy's; NaN if that policy is always the best."""
        if self.dynamic_regret is None or not self.uniform_dynamic_regret:
            return float("nan")
        return self.dynamic_regret / self.uniform_dynamic_regret

    def _has_ratio(self) -> bool:
        """False if the uniform policy is as good as any fixed one, or if changing losses cancel.

        They cancel if its regret is small beside its dynamic regret, and hardly larger than the
        falls of its curve: it is then only what happened to be left of the last swing.
        """
        if self.uniform_dynamic_regret is None:
            return self.uniform_regret > 1e-12 * self.episodes
        if self.uniform_regret > CANCELLED * self.uniform_dynamic_regret:
            return True
        curve = self.curve.uniform_regret
        return bool(self.uniform_regret > 1.5 * (np.maximum.accumulate(curve) - curve).max())

    def summary(self) -> dict[str, Any]:
        """All but the curve and the policy, ready for JSON."""
        facts = {
            key: v for key, v in self.__getstate__().items() if key != "curve" and v is not None
        }
        return dict(json.loads(json.dumps(facts, default=_plain)))

    def to_data(self) -> dict[str, Any]:
        """The whole result, ready for JSON."""
        curve = {key: v.tolist() for key, v in vars(self.curve).items() if v is not None}
        return self.summary() | {"curve": curve}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Result":
        """The inverse of `to_data`. Incomplete data raises KeyError, TypeError or ValueError."""
        names = [field.name for field in fields(Curve)][: 5 if "dynamic_regret" in data else 3]
        episodes, *regrets = np.array([data["curve"][name] for name in names], float)
        given = {"class_gap": None, "regret_error": None} | data
        given |= {key: float(data[key]) for key in ("regret", "uniform_regret", "seconds")}
        given["curve"] = Curve(episodes.astype(np.int64), *regrets)
        return cls(**given)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        under = "" if self.feedback == "bandit" else f" under {self.feedback}"
        return (
            f"<Result: {self.learner} on {self.mdp} against {self.adversary}{under}, "
            f"K={self.episodes:,}: regret {self.regret:.6g}, uniform {self.uniform_regret:.6g}>"
        )


def _plain(value: Any) -> Any:
    """A learner may leave anything among its parameters."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
