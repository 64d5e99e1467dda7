"""A learner that forecasts the losses and replans often."""

from optmdp.learners.tracker.learner import Tracker

__all__ = ["Tracker"]
