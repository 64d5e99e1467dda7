"""`optmdp verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optmdp import defaults
from optmdp.cli.output import JsonFlag, print_json, print_table, progress_bar

if TYPE_CHECKING:
    from optmdp.lemmas import Report


def command(
    lemmas: Annotated[
        list[str] | None,
        typer.Argument(help="Numbers, or specs such as 5:samples=100. By default, all."),
    ] = None,
    mdp: Annotated[list[str], typer.Option(help="An MDP spec; repeat for more.")] = [
        defaults.VERIFY_MDP
    ],
    trials: Annotated[float | None, typer.Option(help="By default, each lemma's own.")] = None,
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
    """Test the paper's lemmas numerically. Exits with 1 if one is violated."""
    from itertools import product

    from optmdp.lemmas import LEMMAS, Verdict
    from optmdp.lemmas.check import pending_reports

    names = lemmas or list(LEMMAS)
    pending = {  # a mistake in a later setting does not wait for the first one's trials
        f"{spec}, solver {backend}, bounds times {factor:.15g}": pending_reports(
            names, spec, backend, trials, factor, seed, data, zeta, as_printed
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
        corrected = f"{report.printed_verdict} as printed; once corrected:"
        what = "all claims" if report.printed_verdict == report.verdict else corrected
        evidence = [report.trials, report.policies or None, report.functions or None]
        outcome = [report.verdict, report.ratio, report.violations]
        alone = len(report.claims) == 1
        rows.append([str(report.lemma), report.claims[0].claim if alone else what, *outcome])
        rows[-1] += evidence
        for f in [] if alone else report.claims:
            rows.append(["", f"  {f.claim}", f.verdict, f.ratio, f.failures, f.trials, "", ""])
    header = ["lemma", "claim", "verdict", "ratio", "failed", "trials", "policies", "functions"]
    print_table(header, rows, title)

    notes: dict[str, dict[str, None]] = {}
    for report in reports:
        explained = [f for f in report.claims if f.reason and not f.erratum]
        remarks = [f"where {f.verdict}, {f.reason}" for f in explained]
        remarks += [f"{f.erratum} (see --as-printed)" for f in report.claims if f.erratum]
        for remark in filter(None, [*remarks, report.caveat]):
            notes.setdefault(remark, {})[str(report.lemma)] = None
    for remark, numbers in notes.items():
        print(f"{', '.join(numbers)}: {remark}")
    print("ratio is the worst left side over its bound. These trials are evidence, not proof.")
