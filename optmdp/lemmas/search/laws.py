"""Each of the generator's distributions as an increasing function of standard normals z.

An entry of `LAWS` has the parameters of NumPy's method of that name, in NumPy's order.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv, ndtr, ndtri

from optmdp.arrays import Floats

TAIL = 5.2  # no quantile within 1e-7 of 0 or 1 is asked for, where 1 - u has lost its digits
NORMAL_TAIL = 40.0  # a normal draw needs no quantile, so it may go further
MAX_INTEGERS = 2**24  # a draw from a wider range is taken for a seed, which has no neighbours


class Law(NamedTuple):
    value: Callable[[Floats], Any]  # the draw that z stands for
    latent: Callable[[Any], Floats]  # a z that stands for the draw
    discrete: bool = False
    limit: float = TAIL  # on |z|


def _normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Law:
    return Law(lambda z: loc + scale * z, lambda x: _standard(x, loc, scale), limit=NORMAL_TAIL)


def _lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Law:
    return Law(lambda z: np.exp(mean + sigma * z), lambda x: _standard(np.log(x), mean, sigma))


def _uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Law:
    width = np.subtract(high, low)
    return Law(lambda z: low + width * ndtr(z), lambda x: ndtri(_standard(x, low, width)))


def _gamma(shape: Any, scale: Any = 1.0, size: Any = None) -> Law:
    return Law(
        lambda z: scale * gammaincinv(shape, ndtr(z)),
        lambda x: ndtri(gammainc(shape, _standard(x, 0, scale))),
    )


def _dirichlet(alpha: Any, size: Any = None) -> Law:
    """Independent gammas over their sum."""
    gammas = _gamma(alpha)

    def value(z: Floats) -> Any:
        weights = gammas.value(z)
        return weights / weights.sum(axis=-1, keepdims=True)

    return Law(value, lambda x: gammas.latent(x * np.sum(alpha)))


def _integers(
    low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: bool = False
) -> Law | None:
    low, high = (0, low) if high is None else (low, high)
    count = np.trunc(np.asarray(high, float)) - np.trunc(np.asarray(low, float)) + endpoint
    if np.any(count > MAX_INTEGERS):
        return None
    low = np.asarray(low, np.int64)
    return Law(
        lambda z: low + (count * ndtr(z)).astype(np.int64),
        lambda x: ndtri((x - low + 0.5) / count),
        discrete=True,
    )


def _multinomial(n: Any, pvals: Any, size: Any = None) -> Law:
    """Each count is binomial, given those before it."""
    rest = np.flip(np.cumsum(np.flip(pvals, -1), axis=-1), -1)
    shares = _standard(pvals, 0, rest).clip(0, 1)

    def value(z: Floats) -> Any:
        counts, left = np.zeros(z.shape), n
        for k in range(z.shape[-1] - 1):
            counts[..., k] = _scipy("binom", left, shares[..., k]).value(z[..., k])
            left = left - counts[..., k]
        counts[..., -1] = left
        return counts

    def latent(x: Any) -> Floats:
        left = np.expand_dims(n, -1) - x.cumsum(axis=-1) + x
        return _scipy("binom", left, shares).latent(x)

    return Law(value, latent, discrete=True)


def _scipy(name: str, *parameters: Any) -> Law:
    """By the quantile function. A whole number stands in the middle of its quantiles."""
    from scipy import stats

    law = getattr(stats, name)
    discrete = isinstance(law, stats.rv_discrete)

    def latent(x: Any) -> Floats:
        below = law.pmf(x, *parameters) / 2 if discrete else 0
        return np.asarray(ndtri(law.cdf(x, *parameters) - below))

    return Law(lambda z: law.ppf(ndtr(z), *parameters), latent, discrete)


def _located(name: str, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Law:
    return _scipy(name, loc, scale)


def _triangular(left: Any, mode: Any, right: Any, size: Any = None) -> Law:
    width = np.subtract(right, left)
    return _scipy("triang", _standard(mode, left, width), left, width)


def _standard(x: Any, loc: Any, scale: Any) -> Floats:
    return np.asarray(np.subtract(x, loc) / np.where(np.equal(scale, 0), 1, scale))


LAWS: dict[str, Callable[..., Law | None]] = {
    "normal": _normal,
    "standard_normal": lambda *_, **__: _normal(),
    "lognormal": _lognormal,
    "uniform": _uniform,
    "random": lambda *_, **__: _uniform(),
    "integers": _integers,
    "gamma": _gamma,
    "standard_gamma": lambda shape, *_, **__: _gamma(shape),
    "exponential": lambda scale=1.0, size=None: _gamma(1.0, scale),
    "standard_exponential": lambda *_, **__: _gamma(1.0),
    "chisquare": lambda df, size=None: _gamma(np.divide(df, 2), 2.0),
    "dirichlet": _dirichlet,
    "multinomial": _multinomial,
    "triangular": _triangular,
    "laplace": partial(_located, "laplace"),
    "logistic": partial(_located, "logistic"),
    "gumbel": partial(_located, "gumbel_r"),
    "beta": lambda a, b, size=None: _scipy("beta", a, b),
    "f": lambda dfnum, dfden, size=None: _scipy("f", dfnum, dfden),
    "pareto": lambda a, size=None: _scipy("lomax", a),
    "power": lambda a, size=None: _scipy("powerlaw", a),
    "rayleigh": lambda scale=1.0, size=None: _scipy("rayleigh", 0, scale),
    "standard_cauchy": lambda size=None: _scipy("cauchy"),
    "standard_t": lambda df, size=None: _scipy("t", df),
    "weibull": lambda a, size=None: _scipy("weibull_min", a),
    "wald": lambda mean, scale, size=None: _scipy("invgauss", np.divide(mean, scale), 0, scale),
    "noncentral_chisquare": lambda df, nonc, size=None: _scipy("ncx2", df, nonc),
    "noncentral_f": lambda dfnum, dfden, nonc, size=None: _scipy("ncf", dfnum, dfden, nonc),
    "binomial": lambda n, p, size=None: _scipy("binom", n, p),
    "geometric": lambda p, size=None: _scipy("geom", p),
    "negative_binomial": lambda n, p, size=None: _scipy("nbinom", n, p),
    "poisson": lambda lam=1.0, size=None: _scipy("poisson", lam),
    "hypergeometric": lambda ngood, nbad, nsample, size=None: _scipy(
        "hypergeom", np.add(ngood, nbad), ngood, nsample
    ),
}
# NumPy builds `multivariate_normal`, `permutation` and most of `choice` from other methods.
UNSTEERED = ("bytes", "logseries", "multivariate_hypergeometric", "vonmises", "zipf")
