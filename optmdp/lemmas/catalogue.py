"""From a lemma's number to its check."""

from optmdp.errors import InputError
from optmdp.lemmas.base import Lemma
from optmdp.specs import build

LEMMAS = {
    "3.2": "optmdp.lemmas.discretisation:RoundedFeatures",
    "4": "optmdp.lemmas.discretisation:PolicyNet",
    "5": "optmdp.lemmas.feasibility:Feasibility",
    "6": "optmdp.lemmas.feasibility:OccupancyError",
    "9": "optmdp.lemmas.feasibility:WitnessDiameter",
    "13": "optmdp.lemmas.coverage:Partition",
    "15": "optmdp.lemmas.coverage:KnownStates",
    "20": "optmdp.lemmas.coverage:GoodTrajectories",
    "22": "optmdp.lemmas.bonuses:BonusWeights",
    "23": "optmdp.lemmas.bonuses:BonusFromBelow",
    "24": "optmdp.lemmas.estimates:LinearQ",
    "28": "optmdp.lemmas.geometry:Penalty",
    "30": "optmdp.lemmas.geometry:LiftedDivergence",
    "31": "optmdp.lemmas.estimates:Covariance",
    "33": "optmdp.lemmas.geometry:Hoelder",
    "34": "optmdp.lemmas.geometry:Stability",
    "37": "optmdp.lemmas.bonuses:BonusFromAbove",
    "44": "optmdp.lemmas.estimates:RidgeError",
    "45": "optmdp.lemmas.ftrl:Ftrl",
    "46": "optmdp.lemmas.ftrl:BlockedFtrl",
    "47": "optmdp.lemmas.estimates:WeightedMean",
}


def make_lemma(spec: float | str | Lemma) -> Lemma:
    """The check of a number, a spec such as `5:samples=100`, or `package.module:Class`."""
    made = build("lemma", str(spec), LEMMAS) if isinstance(spec, int | float | str) else spec
    if not isinstance(made, Lemma):
        raise InputError(f"a {type(made).__name__} is not a lemma: give an instance of a Lemma")
    return made
