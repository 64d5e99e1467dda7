"""A comparison's rows, their summary, and the machine that they were measured on."""

import json
import platform
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from importlib.metadata import PackageNotFoundError, version
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from optmdp.comparison.trials import TimedSolve
from optmdp.experiments.report.replicates import grouped
from optmdp.experiments.store.outputs import Outputs

SHIFT = 1e-5  # seconds a problem: the geometric mean takes little notice of differences below it

_PACKAGES = {"native": "numba", "highs": "highspy", "scip": "pyscipopt", "gurobi": "gurobipy"}


@dataclass(frozen=True, eq=False)
class Comparison:
    trials: list[TimedSolve]
    settings: dict[str, Any]  # with the versions and the processor

    def summary(self) -> list[dict[str, Any]]:
        """One row a model, solver and accuracy. Keys that begin with `warm_` are warm starts."""
        rows = []
        for same_model in grouped(self.trials, lambda trial: trial.model).values():
            for trials in grouped(same_model, lambda t: (t.accuracy, t.solver)).values():
                starts, first = grouped(trials, lambda trial: trial.start), trials[0]
                row = {"model": first.model, "solver": first.solver, "accuracy": first.accuracy}
                row |= self._totals(starts["cold"])
                if "warm" in starts:
                    row |= {f"warm_{key}": v for key, v in self._totals(starts["warm"]).items()}
                rows.append(row)
        return rows

    def _totals(self, trials: Sequence[TimedSolve]) -> dict[str, Any]:
        limit = self.settings["time_limit"]
        charged = [(t.seconds if t.status == "optimal" else limit) / t.problems for t in trials]
        errors = [trial.error for trial in trials if np.isfinite(trial.error)]
        distances = [trial.distance for trial in trials if np.isfinite(trial.distance)]
        return {
            "problems": sum(trial.problems for trial in trials),
            "solved": sum(trial.solved for trial in trials),
            "max_gap": max(float(trial.gap) for trial in trials),
            "build_seconds": sum(trial.build_seconds for trial in trials),
            "solve_seconds": float(np.nansum([trial.solve_seconds for trial in trials])),
            "mean_seconds": shifted_geometric_mean(charged),
            "max_distance": max(distances, default=nan),
            "median_error": float(np.median(errors)) if errors else nan,
            "statuses": dict(Counter(trial.status for trial in trials)),
        }

    def save(self, folder: str | Path) -> list[Path]:
        """Write the rows, the summary with its settings, and the two figures."""
        from optmdp.comparison.figures import plot_profiles, plot_sizes

        outputs = Outputs(folder)
        header = [field.name for field in fields(TimedSolve)]
        outputs.write_csv("trials.csv", header, map(astuple, self.trials))
        loose = json.dumps({"version": 1, "settings": self.settings, "summary": self.summary()})
        strict = json.loads(loose, parse_constant=lambda _: None)
        outputs.write("comparison.json", json.dumps(strict, indent=2).encode())
        outputs.write("profiles.png", plot_profiles(self.trials))
        outputs.write("sizes.png", plot_sizes(self.trials))
        return outputs.written


def shifted_geometric_mean(seconds: Sequence[float]) -> float:
    return float(np.exp(np.log(np.add(seconds, SHIFT)).mean()) - SHIFT)


def environment(backends: Sequence[str]) -> dict[str, Any]:
    """The processor, and the versions of everything that was timed."""
    versions = {"python": platform.python_version()}
    for name in ["optmdp", "numpy", "scipy", "cvxpy", "pyomo", *backends]:
        with suppress(PackageNotFoundError, ValueError):
            package = _PACKAGES.get(name, name)
            versions[package] = version(package)
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return {"cpu": cpu, "threads": 1, "platform": platform.system(), "versions": versions}
