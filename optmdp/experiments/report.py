"""The report on a folder of results: one self-contained page, its figures and its tables."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.experiments.outputs import Outputs
from optmdp.experiments.results import Results, load_results, natural
from optmdp.experiments.series import Exponent, Series, exponent, grouped, over_seeds
from optmdp.experiments.store import check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FINALS = ("mdp", "adversary", "learner", "episodes", "regret", "deviation", "uniform_regret")
_NOT_IN_A_FILE_NAME = re.compile(r"[^a-z0-9]+")


@dataclass(frozen=True)
class _Picture:
    stem: str
    title: str
    png: str  # in base 64
    width: int  # on the page, in pixels


def write_report(folder: str | Path, progress: Callable[[float], object] = lambda _: None) -> Path:
    """Write report.html, figures/ and the CSV tables into `folder`, and return the page's path.

    `progress` is called with the share of the figures drawn so far.
    """
    from jinja2 import Environment, StrictUndefined

    from optmdp.experiments import figures

    results, folder = load_results(folder), Path(folder).expanduser()
    check_writable(folder)
    series, outputs = over_seeds(results), Outputs(folder)
    looks = figures.styles(sorted({s.learner for s in series}, key=natural))
    by_mdp = grouped(series, lambda s: s.mdp)
    fits = {
        key: exponent(lengths)
        for key, lengths in grouped(series, lambda s: (s.mdp, s.adversary, s.learner)).items()
    }
    costs = {name: _cost(group) for name, group in grouped(series, lambda s: s.learner).items()}
    stems: set[str] = set()

    def picture(name: str, title: str, figure: "Figure") -> _Picture:
        stem = wanted = _NOT_IN_A_FILE_NAME.sub("-", name.lower())[:120].strip("-")
        while stem in stems:
            stem = f"{wanted}-{len(stems)}" if stem == wanted else f"{stem}x"
        stems.add(stem)
        outputs.write(f"figures/{stem}.pdf", figures.rendered(figure, "pdf"))
        outputs.write(f"figures/{stem}.png", content := figures.rendered(figure))
        png = base64.b64encode(content).decode()
        return _Picture(stem, title, png, round(100 * figure.get_figwidth()))

    sections: list[dict[str, Any]] = []
    with figures.drawing():
        for mdp, members in by_mdp.items():
            by_length = dict(sorted(grouped(members, lambda s: s.episodes).items(), reverse=True))
            curves, growth = {}, None
            for K, group in by_length.items():
                title = f"Regret on {mdp}, K = {K:,}"
                figure = figures.regret_figure(title, _by_adversary(group), looks)
                curves[K] = picture(f"regret-K{K}-{mdp}", title, figure)
                progress((len(sections) + len(curves) / (len(by_length) + 1)) / len(by_mdp))
            if len(by_length) > 1:
                title = f"Regret against K on {mdp}"
                figure = figures.growth_figure(title, _by_adversary(members), looks)
                growth = picture(f"growth-{mdp}", title, figure)
            sections.append(
                _section(mdp, members, list(looks)) | {"curves": curves, "growth": growth}
            )
        shares = {name: costs[name]["shares"] for name in looks}
        time = picture("time", "Time by phase", figures.time_figure(shares)) if shares else None

    results.to_csv(folder)
    finals = ([*(getattr(s, key) for key in _FINALS), s.ratio, len(s.runs)] for s in series)
    outputs.write_csv("finals.csv", [*_FINALS, "ratio", "seeds"], finals)
    slopes = ([*key, *fit] for key, fit in fits.items() if fit)
    outputs.write_csv("exponents.csv", [*_FINALS[:3], *Exponent._fields], slopes)

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"amount": figures.amount, "short": figures.short}
    environment.filters |= {"count": "{:,}".format, "shade": _shade}
    template = files("optmdp.experiments").joinpath("report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        name=folder.resolve().name,
        results=results,
        series=series,
        looks=looks,
        overview=_overview(series),
        sections=sections,
        fits=fits,
        time=time,
        costs=costs,
        backends=_backends(series),
        notes=Counter((s.learner, note) for s in series for run in s.runs for note in run.notes),
        **_provenance(results),
    )
    return outputs.write("report.html", page.encode())


def _by_adversary(series: Sequence[Series]) -> dict[str, list[Series]]:
    return grouped(series, lambda s: f"against {s.adversary}")


def _section(mdp: str, members: Sequence[Series], order: Sequence[str]) -> dict[str, Any]:
    """An MDP's finals: for each K and adversary, a row with a cell for each learner."""
    rows = grouped(sorted(members, key=lambda s: -s.episodes), lambda s: (s.episodes, s.adversary))
    present = {s.learner for s in members}
    return {
        "mdp": mdp,
        "seeds": Counter(len(s.runs) for s in members).most_common(1)[0][0],
        "learners": [learner for learner in order if learner in present],
        "unfolded": {max(s.episodes for s in members if s.learner == name) for name in present},
        "adversaries": list(dict.fromkeys(s.adversary for s in members)),
        "rows": {key: {s.learner: s for s in row} for key, row in rows.items()},
    }


def _overview(series: Sequence[Series]) -> dict[Any, dict[str, float]]:
    """For each K and MDP, the ratio averaged over adversaries, of learners that met them all."""
    rows = {}
    ranked = sorted((s for s in series if s.ratio is not None), key=lambda s: -s.episodes)
    for key, members in grouped(ranked, lambda s: (s.episodes, s.mdp)).items():
        adversaries = {s.adversary for s in members}
        rows[key] = {
            learner: float(np.mean([s.ratio or 0.0 for s in own]))
            for learner, own in grouped(members, lambda s: s.learner).items()
            if len(own) == len(adversaries)
        }
    return rows


def _cost(series: Sequence[Series]) -> dict[str, Any]:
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


def _backends(series: Sequence[Series]) -> list[dict[str, Any]]:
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


def _provenance(results: Results) -> dict[str, Any]:
    versions: dict[str, set[str]] = {}
    for record in results:
        for name, version in [*record.versions.items(), ("optmdp's source", record.engine[:8])]:
            versions.setdefault(name, set()).add(version)
    settings = {(axis, s.name): s for record in results for axis, s in record.settings.items()}
    return {"versions": versions, "settings": dict(sorted(settings.items()))}


def _shade(ratio: float | None) -> str:
    """A cell's colour: green for no regret, white at half the uniform policy's, red from there."""
    if ratio is None:
        return "transparent"
    if ratio < 0.5:
        return f"rgba(26,152,80,{0.34 * (1 - (2 * max(ratio, 0)) ** 0.5):.2f})"
    return f"rgba(214,40,57,{0.3 * (min(ratio, 1.25) - 0.5):.2f})"
