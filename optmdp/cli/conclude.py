"""How a command that ran an experiment ends: its folder's tables and plot, and its failures."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from optmdp.errors import OptmdpError

if TYPE_CHECKING:
    from optmdp.experiments import Results


@contextmanager
def concluding(results: "Results", as_json: bool) -> Iterator[None]:
    """Print the results within. Raises at the end if a run failed."""
    try:
        yield
    finally:  # a closed pipe must not leave the folder's tables out of date
        if results.folder:
            print(_export(results, results.folder), file=sys.stderr if as_json else sys.stdout)
    if results.failures:
        _explain_failures(results)


def _export(results: "Results", folder: Path) -> str:
    """Write the folder's tables and this command's plots, and say where they are."""
    from optmdp.experiments import load_results
    from optmdp.experiments.report.figures import learner_styles
    from optmdp.experiments.report.plots import plot_runs
    from optmdp.experiments.report.replicates import learner_specs, over_seeds

    # The plots name and colour each learner as a report on the whole folder would.
    everything, asked = load_results(folder), {record.key for record in results}
    runs, curves = everything.to_csv(folder)
    lines, known = [f"Table   {runs}", f"Curves  {curves}"], over_seeds(everything)
    shown = [replace(s, records=[r for r in s.records if r.key in asked]) for s in known]
    if series := [s for s in shown if s.records]:
        looks = learner_styles(learner_specs(known))
        for plot, whole in plot_runs(series, looks, folder).items():
            lines.append(f"Plot    {plot}{'' if whole else ' (the first panels)'}")
    return "\n".join([*lines, f"For a full report: optmdp report {shlex.quote(str(folder))}"])


def _explain_failures(results: "Results") -> None:
    first, count = results.failures[0], len(results.failures)
    print(first.traceback or "", end="", file=sys.stderr)
    if len(results) == 1:
        raise OptmdpError(first.error)
    again = ": the same command tries them again" if results.folder else ""
    raise OptmdpError(f"{count:,} of {len(results):,} runs failed{again}")
