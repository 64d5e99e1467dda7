"""Comparing backends on the problems that a learner really produces."""

from optmdp.comparison.instances import instance, standard_recording
from optmdp.comparison.recording import Recorded, Recorder, Recording, record
from optmdp.comparison.replay import compare
from optmdp.comparison.results import Comparison
from optmdp.comparison.trials import TimedSolve

__all__ = [
    "Comparison",
    "Recorded",
    "Recorder",
    "Recording",
    "TimedSolve",
    "compare",
    "instance",
    "record",
    "standard_recording",
]
