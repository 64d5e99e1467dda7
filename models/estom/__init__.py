"""EstOM (Algorithm 1): an occupancy measure that is valid, and consistent with the data."""

from optmdp.models.estom.check import Check, paper_radius
from optmdp.models.estom.experience import Experience
from optmdp.models.estom.functions import TestFunctions
from optmdp.models.estom.model import Estimate, EstOM
from optmdp.models.estom.search import most_violated

__all__ = [
    "Check",
    "EstOM",
    "Estimate",
    "Experience",
    "TestFunctions",
    "most_violated",
    "paper_radius",
]
