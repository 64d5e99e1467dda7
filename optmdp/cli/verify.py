"""`optmdp verify`."""

import sys
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optmdp import defaults
from optmdp.cli.output import JsonFlag, print_json, print_table, progress_bar

if TYPE_CHECKING:
    from optmdp.lemmas import Report

SHOWN_ARRAYS = 8  # of a worst case


def command(
    lemmas: Annotated[
        list[str] | None,
        typer.Argument(help="Numbers, or specs such as 5:samples=100. By default, all."),
    ] = None,
    mdp: Annotated[list[str], typer.Option(help="An MDP spec; repeat for more.")] = [
        defaults.VERIFY_MDP
    ],
    trials: Annotated[float | None, typer.Option(help="By default, each lemma's own.")] = None,
    search: Annotated[
        float | None,
        typer.Option(help="Cases to try for each claim, climbing towards its worst. 0 is none."),
    ] = None,
    scale: Annotated[list[float], typer.Option(help="Multiplies every bound.")] = [1.0],
    solver: Annotated[list[str], typer.Option(help="A solver spec.")] = ["auto"],
    seed: Annotated[int, typer.Option(help="Of the first trial.")] = 0,
    data: Annotated[
        str, typer.Option(help="For Lemmas 5, 6 and 9: a learner to run, or a .npy of transitions.")
    ] = "uniform",
    zeta: Annotated[
        float | None, typer.Option(help="Assume this misspecification; 0 asserts linearity.")
    ] = None,
    as_printed: Annotated[
        bool, typer.Option("--as-printed", help="Judge by the paper's text, without corrections.")
    ] = False,
    out: Annotated[Path, typer.Option(help="Where violations are saved.")] = Path(
        "counterexamples"
    ),
    plot: Annotated[
        Path | None, typer.Option(help="Draw the slack that Lemma 5 needs into this image file.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Hunt for counterexamples to the paper's lemmas or yours. Exits with 1 if one is violated."""
    from optmdp.lemmas import LEMMAS, Verdict
    from optmdp.lemmas.check import pending_reports

    names = lemmas or list(LEMMAS)
    pending = {  # a mistake in a later setting does not wait for the first one's trials
        f"{spec}, solver {backend}, bounds times {factor:.15g}": pending_reports(
            names, spec, backend, trials, factor, seed, data, zeta, as_printed, search
        )
        for spec, backend, factor in product(mdp, solver, scale)
    }
    if plot:
        from optmdp.lemmas.paper.slack import plot_slack

        plot_slack(plot, seed)
    settings: dict[str, list[Report]] = {}
    for title in list(pending):
        found = settings[title] = []
        with progress_bar(f"verify on {title}", len(names)) as progress:
            for report in pending.pop(title):  # popped, to free the runs that its lemmas share
                found.append(report)
                progress(len(found))
                if len(names) > 1 and not sys.stderr.isatty():  # where no bar is drawn
                    print(f"  {len(found)} of {len(names)}: {report.lemma}", file=sys.stderr)
    reports = [report for found in settings.values() for report in found]

    if as_json:
        print_json([report.summary() for report in reports])
    else:
        for title, found in settings.items():
            _print(title, found)
    violated = [report for report in reports if report.verdict is Verdict.VIOLATED]
    for report in violated:
        saved = report.save_counterexamples(out)
        print(f"Lemma {report.lemma}: saved {saved}; replay: {report.command}", file=sys.stderr)
    raise typer.Exit(1 if violated else 0)


def _print(title: str, reports: "list[Report]") -> None:
    rows: list[list[object]] = []
    for report in reports:
        alone = len(report.claims) == 1
        if not alone:
            corrected = f"{report.printed_verdict} as printed; once corrected:"
            what = "all claims" if report.printed_verdict == report.verdict else corrected
            counts = [report.violations, report.trials, report.searched]
            rows.append([str(report.lemma), what, report.verdict, report.ratio, "", "", *counts])
        for f in report.claims:
            name = [str(report.lemma), f.claim] if alone else ["", f"  {f.claim}"]
            verdict = f"{f.verdict}" + ", no evidence" * (f.verdict == "holds" and not f.evidence)
            sides = [(f.worst_case or f.counterexample or {}).get(s) for s in ("left", "right")]
            rows.append([*name, verdict, f.ratio, *sides, f.failures, f.trials, f.searched])
    header = ["lemma", "claim", "verdict", "ratio", "left", "right", "failed", "trials", "searched"]
    print_table(header, rows, title)

    notes: dict[str, dict[str, None]] = {}
    for report in reports:
        remarks = [
            f"where {f.verdict}, {remark}" if remark == f.reason else remark
            for f in report.claims
            if not f.erratum
            for remark in f.remarks()
        ]
        remarks += [f"{f.erratum} (see --as-printed)" for f in report.claims if f.erratum]
        for remark in filter(None, [*remarks, *report.notes, report.caveat]):
            notes.setdefault(remark, {})[str(report.lemma)] = None
    for remark, numbers in notes.items():
        print(f"{', '.join(numbers)}: {remark}")
    if len(reports) == 1 and (case := reports[0].worst_case):
        _print_case(case)
    print("ratio is the worst left side over its bound. This is evidence, not proof.")


def _print_case(case: dict[str, Any]) -> None:
    import numpy as np

    arrays = [*case["witness"].items()] or [
        item for draw in case.get("draws", []) for item in draw.items()
    ]
    found = "found by the search from seed" if "draws" in case else "the trial with seed"
    print(f"The worst case is {found} {case['seed']}, and --json has more of it:")
    for name, array in arrays[:SHOWN_ARRAYS]:
        start = f"  {name} = "
        shown = np.array2string(np.asarray(array), 100, 4, prefix=start, threshold=24, edgeitems=2)
        print(start + shown)
