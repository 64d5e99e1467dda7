"""The built-in MDPs."""

from optmdp.mdp.families.finite import Family

__all__ = ["Family"]
