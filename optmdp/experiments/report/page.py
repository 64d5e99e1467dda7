"""The report on a folder of results: one self-contained page, its figures and its tables."""

import base64
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optmdp.experiments.report.paired_comparison import Contest, contests_of
from optmdp.experiments.report.replicates import (
    Replicates,
    exponent,
    grouped,
    learner_specs,
    over_seeds,
)
from optmdp.experiments.report.sweeps import sweeps_of_episodes, sweeps_of_options
from optmdp.experiments.store.outputs import Outputs
from optmdp.experiments.store.records import check_writable
from optmdp.experiments.store.results import load_results, natural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from optmdp.experiments.report.figures import Styles

_NOT_IN_A_FILE_NAME = re.compile(r"[^a-z0-9]+")

Subject = tuple[Any, ...]  # of a figure: its kind, and then what it shows


@dataclass(frozen=True)
class _Picture:
    file: str  # the PDF, from the folder
    png: str  # in base 64


def write_report(
    folder: str | Path, progress: Callable[[float], object] = lambda _: None, *, math: bool = False
) -> Path:
    """Write report.html, figures/, tables/ and the CSV tables into `folder`, and return the page.

    `progress` is called with the share of the figures drawn so far. With `math`, what a label has
    between dollar signs is set as mathematics in figures and LaTeX tables.
    """
    from optmdp.experiments.report import figures, tables

    results, outputs = load_results(folder), Outputs(folder)
    check_writable(outputs.folder)
    series = over_seeds(results)
    contests = contests_of(sorted(series, key=lambda s: (natural(s.mdp), -s.episodes)))
    looks = figures.learner_styles(learner_specs(sorted(series, key=lambda s: natural(s.learner))))
    lengths = grouped(series, lambda s: (s.problem, s.learner))
    fits = {key: fit for key, members in lengths.items() if (fit := exponent(members))}
    costs = {name: _cost([s for s in series if s.learner == name]) for name in looks}

    with figures.drawing((name for s in series for name in (*s.problem, s.learner)), math):
        pictures = _draw(_subjects(contests, looks, costs), outputs, progress)
    results.to_csv(folder)
    tables.write_csv_tables(outputs, contests, fits)
    tables.write_latex_tables(outputs, contests, list(looks), math)
    for pattern in "figures/*", "tables/*":
        outputs.sweep(pattern)

    page = _page(
        name=outputs.folder.resolve().name,
        results=results,
        contests=contests,
        looks=looks,
        pictures=pictures,
        fits=fits,
        costs=costs,
        latest=max(results, key=lambda record: record.saved).engine,
        backends=_backends(series),
        notes=Counter((s.learner, note) for s in series for run in s.runs for note in run.notes),
        failures=grouped(results.failures, lambda record: (record.names["learner"], record.error)),
    )
    return outputs.write("report.html", page.encode())


def _subjects(
    contests: Sequence[Contest], looks: "Styles", costs: dict[str, Any]
) -> dict[Subject, Callable[[], "Figure"]]:
    from optmdp.experiments.report.plots import regret_figure, sweep_figure, time_figure

    subjects: dict[Subject, Callable[[], Figure]] = {}
    subject: Subject
    for contest in contests:
        for measure in ["regret", "dynamic_regret"][: 1 + contest.changing]:
            subject = measure, f"K{contest.episodes}", contest.problem.mdp, contest.problem.against
            subjects[subject] = partial(regret_figure, [contest.members], looks, measure)
    series = [each for contest in contests for each in contest.members]
    for sweep in sweeps_of_episodes(series):
        subject = "growth", sweep.problem.mdp, sweep.problem.against
        subjects[subject] = partial(sweep_figure, [sweep], looks)
    for sweep in sweeps_of_options(series):
        length = f"K{sweep.members[0].episodes}"
        subject = "sweep", sweep.option, length, sweep.problem.mdp, sweep.problem.against
        subjects[subject] = partial(sweep_figure, [sweep], looks)
    if costs:
        subjects["time",] = partial(time_figure, {name: costs[name]["shares"] for name in costs})
    return subjects


def _draw(
    subjects: dict[Subject, Callable[[], "Figure"]],
    outputs: Outputs,
    progress: Callable[[float], object],
) -> dict[Subject, _Picture]:
    from optmdp.experiments.report.figures import rendered

    stems = {
        s: _NOT_IN_A_FILE_NAME.sub("-", " ".join(s).lower())[:120].strip("-") for s in subjects
    }
    uses, pictures = Counter(stems.values()), {}
    for subject, draw in subjects.items():
        stem, figure = stems[subject], draw()
        stem += f"-{zlib.crc32(repr(subject).encode()):08x}" if uses[stem] > 1 else ""
        pdf = outputs.write(f"figures/{stem}.pdf", rendered(figure, "pdf"))
        outputs.write(f"figures/{stem}.png", png := rendered(figure))
        pictures[subject] = _Picture(f"figures/{pdf.name}", base64.b64encode(png).decode())
        progress(len(pictures) / len(subjects))
    return pictures


def _page(**content: Any) -> str:
    from jinja2 import Environment, StrictUndefined

    from optmdp.experiments.report.figures import amount, short

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"amount": amount, "short": short, "count": "{:,}".format}
    environment.filters |= {"shade": _shade, "merged": _merged, "spans": _spans}
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(content)


def _merged(tables: Iterable[dict[str, Any]]) -> str:
    """The seeds' constants or versions as one text. A value that varies is given as its range."""
    parts = []
    items = (item for table in tables for item in table.items() if item[1] is not None)
    for key, found in grouped(items, lambda item: item[0]).items():
        values = [value for _, value in found]
        if all(type(value) in (int, float) for value in values):
            text = " to ".join(dict.fromkeys(f"{end:.6g}" for end in (min(values), max(values))))
        else:
            text = " or ".join(dict.fromkeys(map(str, values)))
        parts.append(f"{key}={text if len(text) <= 200 else text[:200] + '…'}")
    return ", ".join(parts)


def _spans(seeds: Iterable[int]) -> str:
    """Such as 0 to 4, 7."""
    spans = grouped(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0]).values()
    return ", ".join(f"{run[0][1]} to {run[-1][1]}" if run[1:] else str(run[0][1]) for run in spans)


def _cost(series: Sequence[Replicates]) -> dict[str, Any]:
    """A learner's seconds by phase, with its solvers' taken out of its own."""
    runs = [run for s in series for run in s.runs]
    seconds = sum(run.seconds for run in runs)
    solving = sum(u["build_seconds"] + u["solve_seconds"] for run in runs for u in run.solved)
    phases = {"solvers": solving, "learner": -solving}
    for run in runs:
        for phase, spent in run.phases.items():
            phases[phase] = phases.get(phase, 0.0) + spent
    # A policy may be solved only when it is first tabulated, so the two are one phase here.
    phases["learner"] += phases.pop("tabulation", 0.0)
    phases["other"] = seconds - sum(phases.values())
    return {
        "runs": len(runs),
        "seconds": seconds,
        "rate": sum(run.episodes for run in runs) / seconds,
        "phases": {phase: max(0.0, spent) for phase, spent in phases.items()},
        "shares": {phase: max(0.0, spent) / seconds for phase, spent in phases.items()},
    }


def _backends(series: Sequence[Replicates]) -> list[dict[str, Any]]:
    used: list[dict[str, Any]] = [
        {"learner": s.learner} | use for s in series for run in s.runs for use in run.solved
    ]
    groups = grouped(used, lambda use: (use["learner"], use["model"], use["solver"]))
    summed = ("problems", "build_seconds", "solve_seconds")
    return [
        uses[0]
        | {key: sum(use[key] for use in uses) for key in summed}
        | {"max_gap": max(use["max_gap"] for use in uses)}
        for _, uses in sorted(groups.items())
    ]


def _shade(ratio: float | None) -> str:
    """A cell's colour: green for no regret, white at half the uniform policy's, red from there."""
    if ratio is None:
        return "transparent"
    if ratio < 0.5:
        return f"rgba(26,152,80,{0.34 * (1 - (2 * max(ratio, 0)) ** 0.5):.2f})"
    return f"rgba(214,40,57,{0.3 * (min(ratio, 1.25) - 0.5):.2f})"
