"""Optimistic planning, and the initial exploration that is built on it (Algorithm 5)."""

from optmdp.learners.optimism.lsvi import RegretMinimiser, optimistic_policy

__all__ = ["RegretMinimiser", "optimistic_policy"]
