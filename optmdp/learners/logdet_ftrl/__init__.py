"""Algorithm 3, logdet FTRL, and its bonus, Algorithm 4."""

from optmdp.learners.logdet_ftrl.learner import LogdetFTRL

__all__ = ["LogdetFTRL"]
