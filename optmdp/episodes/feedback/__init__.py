"""Feedback: how much of the losses a learner is shown, and when."""

from optmdp.episodes.feedback.settings import Bandit, Delayed, Feedback, Full, Total
from optmdp.errors import InputError, unknown
from optmdp.specs import build, parse_spec

__all__ = ["FEEDBACKS", "Bandit", "Delayed", "Feedback", "Full", "Total", "make_feedback"]

FEEDBACKS = {
    kind.name: f"{kind.__module__}:{kind.__name__}" for kind in (Bandit, Total, Delayed, Full)
}


def make_feedback(spec: str | Feedback) -> Feedback:
    """The setting that a spec names."""
    if isinstance(spec, Feedback):
        return spec
    if not isinstance(spec, str):
        raise InputError(f'feedback is {spec!r}: give a spec, such as "delayed:by=100"')
    if (name := parse_spec(spec)[0]) not in FEEDBACKS:
        raise unknown("feedback", name, FEEDBACKS)
    made: Feedback = build("feedback", spec, FEEDBACKS)
    return made
