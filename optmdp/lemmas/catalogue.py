"""From a lemma's number to its check."""

from optmdp.errors import InputError
from optmdp.lemmas.base import Lemma
from optmdp.specs import build

_CHECKS = {
    "3.2": "discretisation:RoundedFeatures",
    "4": "discretisation:PolicyNet",
    "5": "feasibility:Feasibility",
    "6": "feasibility:OccupancyError",
    "7": "rates:Theorem7",
    "8": "rates:Theorem8",
    "9": "feasibility:WitnessDiameter",
    "10": "rates:Lemma10",
    "11": "rates:Lemma11",
    "12": "rates:Lemma12",
    "13": "coverage:Partition",
    "14": "coverage:Uncovered",
    "15": "coverage:KnownStates",
    "20": "coverage:GoodTrajectories",
    "21": "dilation:Telescope",
    "22": "bonuses:BonusWeights",
    "23": "bonuses:BonusFromBelow",
    "24": "estimates:LinearQ",
    "25": "rates:Lemma25",
    "26": "rates:Lemma26",
    "27": "rates:Lemma27",
    "28": "geometry:Penalty",
    "29": "rates:Lemma29",
    "30": "geometry:LiftedDivergence",
    "31": "estimates:Covariance",
    "32": "geometry:LossStability",
    "33": "geometry:Hoelder",
    "34": "geometry:Stability",
    "35": "rates:Lemma35",
    "36": "rates:Lemma36",
    "37": "bonuses:BonusFromAbove",
    "38": "rates:Theorem38",
    "40": "covering:BallCover",
    "43": "covering:SelfNormalised",
    "44": "estimates:RidgeError",
    "45": "ftrl:Ftrl",
    "46": "ftrl:BlockedFtrl",
    "47": "estimates:WeightedMean",
}
LEMMAS = {number: f"optmdp.lemmas.paper.{check}" for number, check in _CHECKS.items()}
# Those with an explicit constant, and so with a verdict that can be `holds`.
EXPLICIT = [number for number, check in _CHECKS.items() if not check.startswith("rates:")]


def make_lemma(spec: float | str | Lemma) -> Lemma:
    """The check of a number, a spec such as `5:samples=100`, or `package.module:Class`."""
    made = build("lemma", str(spec), LEMMAS) if isinstance(spec, int | float | str) else spec
    if not isinstance(made, Lemma):
        raise InputError(f"a {type(made).__name__} is not a lemma: give an instance of a Lemma")
    return made
