"""The search, on a quick subset of the claims in `python -m tests.lemmas.study`."""

import math

import numpy as np
import pytest
from scipy.stats import ks_2samp

from optmdp.lemmas import Bound, Lemma, verify
from optmdp.lemmas.search.generator import Playback, Steered
from optmdp.lemmas.search.laws import LAWS, UNSTEERED
from tests.lemmas import awkward, textbook

CALLS = {
    "normal": ([1, 2, 3], 2),
    "uniform": (-1, [1, 2]),
    "integers": (2, 9, 4),
    "dirichlet": ([0.3, 1, 4], 2),
    "multinomial": (30, [0.2, 0, 0.5, 0.3], 2),
    "multivariate_normal": ([0, 1], [[2, 1], [1, 1]], 3),
    "triangular": (0, 1, 4),
    "binomial": (12, 0.3, 3),
    "negative_binomial": (3, 0.4),
    "geometric": (0.2, 3),
    "hypergeometric": (7, 9, 8, 3),
    "noncentral_f": (3, 5, 2),
    "choice": (["a", "b", "c", "d"], 3, False),
    "permutation": (np.arange(10).reshape(5, 2),),
    "permuted": (np.arange(6).reshape(2, 3),),
    **dict.fromkeys(["beta", "f", "gamma", "wald", "noncentral_chisquare"], (2, 3, 2)),
    **dict.fromkeys(["laplace", "logistic", "gumbel", "lognormal"], (1, 2)),
}


def drawn(call, tape, seed=0):
    playback = Playback(tape)
    return call(Steered(np.random.PCG64(seed), playback, "rng")), playback


def shuffled(rng):
    items = list("abcde")
    rng.shuffle(items)
    return items


OTHER_CALLS = [
    shuffled,
    lambda rng: rng.choice(5, size=(2, 2), p=[0.1, 0.2, 0.3, 0.2, 0.2]),
    lambda rng: rng.choice(np.eye(4), 2, axis=1),
    lambda rng: rng.choice(90, replace=False),
    lambda rng: rng.permuted(np.arange(12).reshape(3, 4), axis=0),
    lambda rng: rng.integers(1, size=9, endpoint=True, dtype=bool),
    lambda rng: rng.random(dtype=np.float32, out=np.empty(3, np.float32)),
    lambda rng: rng.spawn(2)[1].normal(scale=2, size=2),
]


def method(name):
    return lambda rng: getattr(rng, name)(*CALLS.get(name, (3,)))


@pytest.mark.parametrize("call", [*map(method, sorted({*LAWS, *CALLS})), *OTHER_CALLS])
def test_a_recording_is_numpys_own_draw_and_its_tape_repeats_it_on_another_seed(call):
    expected, (recorded, playback) = call(np.random.default_rng(0)), drawn(call, {})
    again, _ = drawn(call, playback.played, seed=1)
    assert type(recorded) is type(again) is type(expected)
    np.testing.assert_array_equal(recorded, expected, strict=True)
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(again, expected, rtol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(again, expected, strict=True)


@pytest.mark.parametrize("name", sorted(LAWS.keys() - {"dirichlet", "multinomial"}))
def test_normal_latents_give_numpys_distribution(name):
    rng, arguments = np.random.default_rng(0), CALLS.get(name, (3,))
    first = [np.ravel(getattr(rng, name)(*arguments))[0] for _ in range(300)]
    shape = np.shape(getattr(rng, name)(*arguments))
    values = LAWS[name](*arguments).value(rng.normal(size=(300, *shape)))
    assert ks_2samp(values.reshape(300, -1)[:, 0], first, method="asymp").pvalue > 1e-3


def test_every_method_of_the_generator_is_steered_or_said_not_to_be():
    built = {"multivariate_normal", "permutation", "bit_generator"}
    methods = {name for name in dir(np.random.Generator) if not name.startswith("_")}
    assert methods - built <= vars(Steered).keys()
    (report,) = verify(
        awkward.lemma_of(lambda rng: (rng.vonmises(0, 1) * rng.random(), 4)), search=9
    )
    assert "vonmises" in UNSTEERED
    assert "left these draws random: vonmises" in repr(report)


@pytest.mark.parametrize("lemma", [textbook.Commutator, textbook.Pinsker, textbook.Gruss])
def test_a_tight_constant_is_found_and_a_smaller_one_refuted(lemma):
    (plain,), (found,) = verify(lemma(), scale=0.9, search=0), verify(lemma(), search=1500)
    assert (plain.verdict, found.verdict) == ("holds", "holds")
    assert 0.97 < found.ratio <= 1 + 1e-9
    assert found.worst_case["left"] == pytest.approx(found.ratio * found.worst_case["right"])
    assert verify(lemma(), scale=0.9, search=1500)[0].verdict == "violated"


@pytest.mark.parametrize("sides", awkward.TRUE)
def test_a_true_claim_is_never_violated(sides):
    assert verify(awkward.lemma_of(sides), search=300)[0].verdict != "violated"


@pytest.mark.parametrize("sides", awkward.FALSE)
def test_a_false_claim_is_violated(sides):
    assert verify(awkward.lemma_of(sides), search=600)[0].verdict == "violated"


def test_an_excess_that_is_rounding_is_undecided_and_says_so():
    (report,) = verify(awkward.lemma_of(awkward.trace_of_identity), search=0)
    assert (report.verdict, report.violations) == ("undecided", 0)
    assert "rounding could explain" in report.claims[0].reason


def test_a_searched_case_that_raises_is_dropped():
    def root(rng):
        return math.sqrt(3 - abs(rng.normal() / 2)), 2

    (report,) = verify(awkward.lemma_of(root), search=300)
    assert (report.verdict, report.ratio) == ("holds", pytest.approx(3**0.5 / 2, rel=1e-3))


class Hoeffding(Lemma):
    """With probability 0.9 a mean of 400 coins is within `width` of their bias."""

    width: float = math.sqrt(math.log(20) / 800)

    def failure_probability(self, instance):
        return 0.1

    def trial(self, trial):
        bias = trial.design.beta(1, 60)
        yield Bound(
            "the mean is close", abs(trial.rng.binomial(400, bias) / 400 - bias), self.width
        )


def test_a_claim_that_may_fail_has_its_instance_searched_and_never_its_chance():
    (true,), (false,) = (verify(one, search=300) for one in (Hoeffding(), Hoeffding(width=0.012)))
    assert (true.verdict, true.searched > 0) == ("holds", True)
    assert "all of trial.rng" in repr(true)
    assert "the instance that the search chose" in false.claims[0].reason
    assert false.verdict != "holds"


def test_a_lemma_with_a_generator_of_its_own_is_told_that_nothing_was_searched():
    class Own(Lemma):
        def trial(self, trial):
            yield Bound("it is below 2", np.random.default_rng(trial.seed).random(), 2)

    assert "none came from trial.rng" in repr(*verify(Own()))


@pytest.mark.parametrize(("count", "advised"), [(200, True), (20, False)])
def test_a_counterexample_that_may_be_a_steered_sample_says_so(count, advised):
    mean = awkward.lemma_of(lambda rng: (abs(rng.normal(size=count)).mean(), 2))
    (report,) = verify(mean, search=300)
    assert (report.verdict, "trial.chance" in repr(report)) == ("violated", advised)


def test_equality_between_negative_sides_does_not_hide_the_tight_constant():
    def two_signs(rng):
        x = rng.uniform(-1, 1)
        return (x - 1e-6, x) if x < 0 else (0.9 * x**9, x)

    (report,) = verify(awkward.lemma_of(two_signs), search=300)
    assert (report.verdict, report.ratio) == ("holds", pytest.approx(0.9, rel=0.01))
