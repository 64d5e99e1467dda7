"""One run as a job: planned from a grid, checked beforehand, and done in any process."""

import platform
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optmdp.adversaries import default_episodes, make_adversary
from optmdp.episodes import Arena, run, start
from optmdp.episodes.driver import check_fit
from optmdp.episodes.feedback import make_feedback
from optmdp.errors import InputError, OptmdpError, reraise_interrupt
from optmdp.experiments.plan.grid import AXES, Entry, Experiment
from optmdp.experiments.plan.settings import Part, resolve
from optmdp.experiments.plan.sources import Source, engine_digest
from optmdp.experiments.report.replicates import grouped
from optmdp.experiments.store.records import Record
from optmdp.learners import make_learner
from optmdp.mdp import MDP, make_mdp
from optmdp.mdp.sampled import as_played
from optmdp.solvers import Solvers

_LIBRARIES = "optmdp numpy scipy numba gymnasium cvxpy pyomo scs clarabel highspy pyscipopt"


class Arguments(NamedTuple):
    """Those of `optmdp.run`, with the specs in the order of AXES."""

    mdp: str
    adversary: str
    feedback: str
    learner: str
    solver: str
    episodes: int
    seed: int


@dataclass(frozen=True, eq=False)
class PlannedRun:
    record: Record  # not yet run
    parts: list[Part]  # in the order of AXES

    @property
    def sources(self) -> list[Source]:
        return [source for part in self.parts for source in part.sources]

    def arguments(self, copies: Callable[[Source], Path] | None = None) -> Arguments:
        specs = [part.spec(copies) for part in self.parts]
        return Arguments._make([*specs, self.record.episodes, self.record.seed])

    def run(
        self,
        progress: Callable[[int], object] | None = None,
        copies: Callable[[Source], Path] | None = None,
    ) -> Record:
        """Run here, on the files themselves or on `copies` of them."""
        if engine_digest() != self.record.engine:
            raise InputError("a worker's optmdp differs from the client's: make them the same")
        result = run(**self.arguments(copies)._asdict(), progress=progress)
        for source in [] if copies else self.sources:
            source.check_unchanged()
        specs = (part.setting.spec for part in self.parts)
        result = replace(result, **dict(zip(AXES, specs, strict=True)))  # type: ignore[arg-type]
        return replace(self.record, result=result, versions=_versions())

    def failed(self, error: BaseException) -> Record:
        ours = isinstance(error, OptmdpError)
        message = " ".join((str(error) if ours else _described(error)).split())
        trace = None if ours else "".join(traceback.format_exception(error))
        return replace(self.record, error=message, traceback=trace, versions=_versions())


def _described(error: BaseException) -> str:
    """An error without a message, such as a failed assert, is described by its line."""
    frames = traceback.extract_tb(error.__traceback__)
    if str(error) or not frames:
        return f"{type(error).__name__}: {error}"
    last = frames[-1]
    return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}: {last.line}"


def _versions() -> dict[str, str]:
    loaded = {
        name: getattr(sys.modules.get(name), "__version__", "") for name in _LIBRARIES.split()
    }
    found = {name: str(version) for name, version in loaded.items() if version}
    return found | {"python": platform.python_version(), "platform": sys.platform}


def plan(experiment: Experiment) -> list[PlannedRun]:
    """Each distinct run once, in the order written."""
    parts = _labelled({entry: resolve(entry) for entry in experiment.entries})
    jobs: dict[str, PlannedRun] = {}
    usual_length = cache(lambda spec: default_episodes(make_adversary(spec)))
    for grid in experiment.grids:
        for chosen in product(*([parts[entry] for entry in grid.entries[axis]] for axis in AXES)):
            settings = {axis: part.setting for axis, part in zip(AXES, chosen, strict=True)}
            lengths = [
                K or usual_length(chosen[AXES.index("adversary")].spec()) for K in grid.episodes
            ]
            for episodes, seed in product(lengths, grid.seeds):
                record = Record(settings, episodes, seed, engine_digest())
                jobs.setdefault(record.key, PlannedRun(record, list(chosen)))
    return list(jobs.values())


def _labelled(parts: dict[Entry, Part]) -> dict[Entry, Part]:
    """A label given in one grid holds in all. Tables average by name, so no two specs share one."""
    labels: dict[tuple[str, str], str] = {}
    for entry, part in parts.items():
        if entry.label:
            labels.setdefault((entry.axis, part.setting.spec), entry.label)
    specs: dict[tuple[str, str], str] = {}
    labelled = {}
    for entry, part in parts.items():
        spec = part.setting.spec
        setting = replace(part.setting, label=labels.get((entry.axis, spec)))
        if (other := specs.setdefault((entry.axis, setting.name), spec)) != spec:
            raise InputError(f"the label {setting.name!r} is on {other} and {spec}: rename one")
        labelled[entry] = replace(part, setting=setting)
    return labelled


def check(jobs: Sequence[PlannedRun]) -> None:
    """Raise any InputError that can be had without playing an episode."""
    runs = [job.arguments() for job in sorted(jobs, key=lambda job: job.record.episodes)]
    for learner, solver in dict.fromkeys((each.learner, each.solver) for each in runs):
        with _refusals(f"{learner}: "):
            Solvers(solver, make_learner(learner).models)
    for spec, under_it in grouped(runs, lambda each: each.feedback).items():
        feedback = make_feedback(spec)
        for learner in dict.fromkeys(each.learner for each in under_it):
            with _refusals():
                make_learner(learner).check_feedback(feedback.name)
        for adversary in dict.fromkeys(each.adversary for each in under_it):
            with _refusals():
                feedback.check(make_adversary(adversary))
    for spec, on_mdp in grouped(runs, lambda each: each.mdp).items():
        with _refusals():
            mdp = as_played(make_mdp(spec))
            for learner in dict.fromkeys(each.learner for each in on_mdp):
                with _refusals():
                    check_fit(make_learner(learner), mdp)
            for adversary, K in dict.fromkeys((each.adversary, each.episodes) for each in on_mdp):
                with _refusals():
                    make_adversary(adversary).losses(mdp, K, np.random.default_rng(0))
            for shortest, *_ in grouped(on_mdp, lambda r: (r.learner, r.feedback)).values():
                with _refusals(f"{shortest.learner} on {spec}: "):
                    _rehearse(mdp, shortest)


def _rehearse(mdp: MDP, arguments: Arguments) -> None:
    """A learner refuses an MDP before its first play. A plug-in might crash the client instead."""
    learner = make_learner(arguments.learner)
    if type(learner).__module__.startswith("optmdp."):
        adversary = make_adversary(arguments.adversary)
        arena = Arena(mdp, adversary, arguments.episodes, arguments.seed, arguments.feedback)
        task = arena.task(Solvers(arguments.solver, learner.models))
        with closing(start(learner, task).plays) as plays:
            next(plays)


@contextmanager
def _refusals(place: str = "") -> Iterator[None]:
    """Bad input stops the experiment. Any other fault recurs in its own runs, which record it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from None
    except Exception as error:
        reraise_interrupt(error)
