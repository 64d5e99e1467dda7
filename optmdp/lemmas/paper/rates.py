"""The statements with no explicit constant: each term, measured on a real run, beside its rate.

A rate is the statement's own expression with its constants at 1 and its logarithms left out. No run
can confirm or refute one. What is judged is that the measured terms sum to the regret.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from optmdp.lemmas.base import Bound, LinearLemma, Trial
from optmdp.lemmas.paper import terms_of_algorithm_2, terms_of_algorithm_3
from optmdp.lemmas.paper.runs import Terms


class Measured(LinearLemma):
    """Some of the terms into which the proof splits an algorithm's regret."""

    trials: ClassVar[int] = 1
    effort: ClassVar[int | None] = 0
    shown: ClassVar[tuple[str, ...]] = ()  # by default, the regret and all that sums to it

    episodes: int = Field(512, ge=64, le=10**5)

    @abstractmethod
    def terms(self, trial: Trial) -> Terms: ...

    def trial(self, trial: Trial) -> Iterator[Bound]:
        terms = self.terms(trial)
        for name in self.shown or ("the regret", *terms.summands):
            yield Bound(name, terms.value(name), terms.measured[name][1], rate=True)
        if not self.shown:
            regret, *parts = (terms.value(name) for name in ("the regret", *terms.summands))
            size = trial.instance.mdp.horizon * self.episodes + sum(map(abs, parts))
            residual = abs(sum(parts) - regret) / size
            yield Bound("the terms sum to the regret", residual, 0, auxiliary=True)
            yield from terms.checks


class OfAlgorithm2(Measured):
    models: ClassVar[tuple[str, ...]] = ("estom", "optimal-design")

    def terms(self, trial: Trial) -> Terms:
        return trial.shared(terms_of_algorithm_2.measure, self.episodes)


class OfAlgorithm3(Measured):
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    caveat: ClassVar[str] = "the run has the paper's powers of K, and factors that move its policy"

    def terms(self, trial: Trial) -> Terms:
        return trial.shared(terms_of_algorithm_3.measure, self.episodes)


class Theorem7(OfAlgorithm2):
    """Algorithm 2's regret is of order sqrt(d^7 H^7 K)."""

    name: ClassVar[str] = "7"


class Lemma10(OfAlgorithm2):
    """The bias is at most the comparator's bonus, plus terms of order sqrt(K)."""

    name: ClassVar[str] = "10"
    shown: ClassVar[tuple[str, ...]] = ("bias",)


class Lemma11(OfAlgorithm2):
    """The regret of exponential weights on the estimated losses is of order sqrt(K)."""

    name: ClassVar[str] = "11"
    shown: ClassVar[tuple[str, ...]] = ("ftrl", "eta, beside the most that the proof allows")
    caveat: ClassVar[str] = "Algorithm 2's eta misses the condition in this proof, at every K"


class Lemma12(OfAlgorithm2):
    """The bonus term is at most terms of order sqrt(K), less the comparator's bonus."""

    name: ClassVar[str] = "12"
    shown: ClassVar[tuple[str, ...]] = ("bonus",)


class Theorem8(OfAlgorithm3):
    """Algorithm 3's regret is of order d^(3/2) H^3 K^(3/4)."""

    name: ClassVar[str] = "8"


class Lemma25(OfAlgorithm3):
    """|(Sigma-hat - Sigma) q|^2, in the norm of Sigma-hat^-1, is of order d^2 H^2 / tau."""

    name: ClassVar[str] = "25"
    shown: ClassVar[tuple[str, ...]] = ("the covariance's error along q",)


class Lemma26(OfAlgorithm3):
    """The loss estimates' bias is of order d^2 H^3 K / (tau beta), plus a share of the bonus."""

    name: ClassVar[str] = "26"
    shown: ClassVar[tuple[str, ...]] = ("bias-1", "bias-2")


class Lemma27(OfAlgorithm3):
    """The bonus estimates' bias is of order (H d B^max)^2 K / alpha, plus a share of the bonus."""

    name: ClassVar[str] = "27"
    shown: ClassVar[tuple[str, ...]] = ("bias-3",)


class Lemma29(OfAlgorithm3):
    """Moving the comparator off the boundary costs a term of order H."""

    name: ClassVar[str] = "29"
    shown: ClassVar[tuple[str, ...]] = ("error",)


class Lemma35(OfAlgorithm3):
    """FTRL's stability under the bonuses is of order (d B^max)^2 K / alpha, plus B / 2H."""

    name: ClassVar[str] = "35"
    shown: ClassVar[tuple[str, ...]] = ("stability-2",)


class Lemma36(OfAlgorithm3):
    """The three biases and FTRL's regret together satisfy (22)."""

    name: ClassVar[str] = "36"
    shown: ClassVar[tuple[str, ...]] = ("the left side of (22)",)


class Theorem38(OfAlgorithm3):
    """Theorem 8 again, with the term that its proof adds."""

    name: ClassVar[str] = "38"
    shown: ClassVar[tuple[str, ...]] = ("the regret", "the dilated bonus at the start")
