"""Algorithm 2, exponential weights over a class of policies."""

from optmdp.learners.exp_weights.learner import ExpWeights

__all__ = ["ExpWeights"]
