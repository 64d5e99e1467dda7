"""Experiments: grids of runs, done in parallel, kept in a folder and reported."""

from optmdp.experiments.report import write_report
from optmdp.experiments.results import Results, load_results
from optmdp.experiments.runner import Watcher, run_experiment
from optmdp.experiments.store import Record

__all__ = ["Record", "Results", "Watcher", "load_results", "run_experiment", "write_report"]
