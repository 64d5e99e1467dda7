"""A report's tables as CSV and as LaTeX."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from optmdp.experiments.plan.grid import BANDIT
from optmdp.experiments.report.figures import amount, has_maths
from optmdp.experiments.report.paired_comparison import Contest, beats, difference
from optmdp.experiments.report.replicates import Exponent, Problem
from optmdp.experiments.store.outputs import Outputs

_NAMES = *Problem._fields, "learner"
_DIFFERENCE = "learner", "rival", "difference", "low", "high", "seeds", "significant"
_FINALS = *_NAMES, "episodes", "regret", "deviation", "uniform_regret", "ratio"
_MEANS = "dynamic_regret", "uniform_dynamic_regret", "value", "best_value", "uniform_value"
_ESCAPES = str.maketrans(
    {each: f"\\{each}" for each in "{}$&#_%"}
    | {each: f"{{{each}}}" for each in "[*"}  # after a row's end, they would be its arguments
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}'}
)
_BOLD = "Bold: below every other learner by a paired 95% interval."


def write_csv_tables(
    outputs: Outputs, contests: Sequence[Contest], fits: Mapping[tuple[Problem, str], Exponent]
) -> None:
    finals = (
        [
            *(getattr(series, key) for key in _FINALS),
            *(len(series.runs), series.estimate().margin, series is contest.winner),
            *map(series.mean, _MEANS),
        ]
        for contest in contests
        for series in contest.members
    )
    outputs.write_csv("finals.csv", [*_FINALS, "seeds", "margin", "winner", *_MEANS], finals)
    header = [*Problem._fields, "episodes", *_DIFFERENCE]
    outputs.write_csv("differences.csv", header, _differences(contests))
    slopes = ([*problem, learner, *fit] for (problem, learner), fit in fits.items())
    outputs.write_csv("exponents.csv", [*_NAMES, *Exponent._fields], slopes)


def _differences(contests: Sequence[Contest]) -> Iterator[list[object]]:
    for contest in contests:
        for first, second in combinations(contest.ranking, 2):
            if found := difference(first, second):
                names = *contest.problem, contest.episodes, first.learner, second.learner
                significant = beats(first, second) or beats(second, first)
                yield [*names, found.mean, *(found.ends or (None, None)), found.seeds, significant]


def escaped(text: str, maths: bool = False) -> str:
    """A user's text for LaTeX. With `maths`, what stands between dollar signs is kept."""
    text = " ".join(text.split())
    pieces = re.split(r"((?<!\\)\$.*?(?<!\\)\$)", text) if maths and has_maths(text) else [text]
    pieces[::2] = [re.sub("-(?=-)", "-{}", each.translate(_ESCAPES)) for each in pieces[::2]]
    pieces[1::2] = [re.sub(r"(?<!\\)([%&#])", r"\\\1", each) for each in pieces[1::2]]
    return "".join(pieces)


def write_latex_tables(
    outputs: Outputs, contests: Sequence[Contest], learners: Sequence[str], maths: bool
) -> None:
    """Each is a tabular with a row for each problem, to be put in a table with \\input."""

    def write(name: str, caption: str, header: list[str], rows: dict[Contest, list[str]]) -> None:
        lengths = len({contest.episodes for contest in rows}) > 1
        if not lengths:
            caption += f" K = {next(iter(rows)).episodes:,}."
        bandit = all(contest.problem.feedback == BANDIT for contest in rows)
        texts = ["MDP", "adversary", *["feedback"] * (not bandit)]
        numbers = [*["$K$"] * lengths, *header]
        lines = [f"% {caption}"]
        lines += [
            rf"\providecommand{{\{rule}rule}}{{\hline}}%" for rule in ("top", "mid", "bottom")
        ]
        lines += [rf"\begin{{tabular}}{{{'l' * len(texts)}{'r' * len(numbers)}}}", r"\toprule"]
        lines += [" & ".join(texts + numbers) + r" \\", r"\midrule"]
        for contest, cells in rows.items():
            names = [escaped(name, maths) for name in contest.problem[: len(texts)]]
            length = [_number(f"{contest.episodes:,}")] * lengths
            lines.append(" & ".join([*names, *length, *cells]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", ""]
        outputs.write(f"tables/{name}.tex", "\n".join(lines).encode())

    header = [*(escaped(learner, maths) for learner in learners), "uniform policy"]
    for measure in "regret", "dynamic_regret":
        rows = {
            contest: [_cell(contest, learner) for learner in learners]
            + [_number(amount(contest.mean(f"uniform_{measure}")))]
            for contest in (replace(each, measure=measure) for each in contests)
            if all(series.mean(measure) is not None for series in contest.members)
        }
        if rows:
            caption = f"Mean {measure.replace('_', ' ')} over seeds, with its 95% interval. {_BOLD}"
            write(measure.replace("_", "-"), caption, header, rows)
    if leads := {contest: _lead(contest, maths) for contest in contests if contest.members[1:]}:
        caption = f"The lead of the least regret over its closest rival, paired by seed. {_BOLD}"
        write(
            "differences",
            caption,
            ["first", "closest rival", "lead", r"95\% interval", "seeds"],
            leads,
        )


def _cell(contest: Contest, learner: str) -> str:
    if (series := contest.of(learner)) is None:
        return "--"
    mean, margin, _ = series.estimate(contest.measure)
    spread = "" if margin is None else rf" \pm {amount(margin, mean)}"
    return _bold(_number(amount(mean) + spread), series is contest.winner)


def _lead(contest: Contest, maths: bool) -> list[str]:
    first, second = contest.ranking[0], contest.closest
    names = [_bold(escaped(first.learner, maths), first is contest.winner)]
    names.append(escaped(second.learner, maths))
    if (lead := contest.behind(second)) is None:
        return [*names, "--", "--", "0"]
    interval = " to ".join(_number(amount(end, lead.mean)) for end in lead.ends or ())
    return [*names, _number(amount(lead.mean)), interval or "--", str(lead.seeds)]


def _number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text)
    return f"${text.replace(',', '{,}')}$"


def _bold(text: str, wanted: bool) -> str:
    return rf"\textbf{{\boldmath {text}}}" if wanted else text
