"""Experiments: grids of runs, done in parallel, kept in a folder and reported."""

from optmdp.experiments.report.page import write_report
from optmdp.experiments.runner import Watcher, run_experiment
from optmdp.experiments.store.records import Record
from optmdp.experiments.store.results import Results, load_results

__all__ = ["Record", "Results", "Watcher", "load_results", "run_experiment", "write_report"]
