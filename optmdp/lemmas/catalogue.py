"""From a lemma's number to its check."""

from optmdp.errors import InputError
from optmdp.lemmas.base import Lemma
from optmdp.specs import build

LEMMAS = {
    "3.2": "optmdp.lemmas.paper.discretisation:RoundedFeatures",
    "4": "optmdp.lemmas.paper.discretisation:PolicyNet",
    "5": "optmdp.lemmas.paper.feasibility:Feasibility",
    "6": "optmdp.lemmas.paper.feasibility:OccupancyError",
    "9": "optmdp.lemmas.paper.feasibility:WitnessDiameter",
    "13": "optmdp.lemmas.paper.coverage:Partition",
    "15": "optmdp.lemmas.paper.coverage:KnownStates",
    "20": "optmdp.lemmas.paper.coverage:GoodTrajectories",
    "22": "optmdp.lemmas.paper.bonuses:BonusWeights",
    "23": "optmdp.lemmas.paper.bonuses:BonusFromBelow",
    "24": "optmdp.lemmas.paper.estimates:LinearQ",
    "28": "optmdp.lemmas.paper.geometry:Penalty",
    "30": "optmdp.lemmas.paper.geometry:LiftedDivergence",
    "31": "optmdp.lemmas.paper.estimates:Covariance",
    "33": "optmdp.lemmas.paper.geometry:Hoelder",
    "34": "optmdp.lemmas.paper.geometry:Stability",
    "37": "optmdp.lemmas.paper.bonuses:BonusFromAbove",
    "44": "optmdp.lemmas.paper.estimates:RidgeError",
    "45": "optmdp.lemmas.paper.ftrl:Ftrl",
    "46": "optmdp.lemmas.paper.ftrl:BlockedFtrl",
    "47": "optmdp.lemmas.paper.estimates:WeightedMean",
}


def make_lemma(spec: float | str | Lemma) -> Lemma:
    """The check of a number, a spec such as `5:samples=100`, or `package.module:Class`."""
    made = build("lemma", str(spec), LEMMAS) if isinstance(spec, int | float | str) else spec
    if not isinstance(made, Lemma):
        raise InputError(f"a {type(made).__name__} is not a lemma: give an instance of a Lemma")
    return made
