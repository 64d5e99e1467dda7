"""The numbers that every backend is given for a step, checked against the model's raw data.

Computing them all again would cost as much as solving. They are linear maps of the data, so each
one's equation is tested on a random vector, as in Freivalds' test of a matrix product. That uses
NumPy alone, and none of the products that the step was built with.
"""

from collections.abc import Iterator

import numpy as np
from numpy.linalg import norm

from optmdp.arrays import Floats
from optmdp.linalg.columns import Columns
from optmdp.models.estom.experience import Experience
from optmdp.models.estom.step import LayerProgram

_EXACT = 1e-11  # what an equation may be off by, relative to its terms
_ROUGH = 1e-4  # the same where whitening may have dropped the rounding of float32

_Equation = tuple[str, Floats | float, Floats | float]  # its subject, error and tolerance


def miscomputed(
    experience: Experience, h: int, step: LayerProgram, policies: Floats, terms: Floats
) -> list[str]:
    """What is wrong, if anything. Of layer h + 1: policies (n, S, A) and f's terms (S, A, F)."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=experience.features.dimension)
    equations = *_of_layer(experience, h, z), *_of_policies(step, policies, terms, z, rng)
    return [name for name, error, tolerance in equations if not norm(error) <= norm(tolerance)]


def _of_layer(experience: Experience, h: int, z: Floats) -> Iterator[_Equation]:
    """Tested on the witness xi = T Lambda^(-1/2) z, which is `theta` on whitened features."""
    raw, white, fit = experience.layers[h], experience.whitened_layers[h], experience.regressions[h]
    matrix, inverse = experience.whitened.matrices[h], experience.whitened.inverses[h]
    theta = _times(fit.root, z)
    xi, size = _times(matrix, theta), _times(abs(matrix), _times(abs(fit.root), abs(z)))

    units = np.resize(abs(raw.phi.values).max(axis=0), len(z))
    probe = z / np.where(units > 0, units, 1)
    lost = _dot(raw.phi, probe) - _dot(white.phi, _times(inverse, probe))
    yield "the span of the features", lost, _ROUGH * _size(raw.phi, probe)
    yield "the map to witnesses", _times(fit.to_given, z) - xi, _EXACT * size
    for given, mapped in (raw.phi, fit.phi), (raw.inflow, fit.inflow):
        yield "the whitening", _dot(mapped, z) - _dot(given, xi), _EXACT * _size(given, size)

    square = xi @ _times(raw.gram, xi) + fit.ridge * theta @ theta  # in the norm of Lambda
    largest = size @ _times(abs(raw.gram), size) + norm(white.gram) * theta @ theta + z @ z
    yield "the root of Lambda", square - z @ z, _EXACT * largest

    normal = _dot(white.phi, z) @ (_dot(white.phi, white.one) - 1)  # least squares' equations
    yield "the fit of 1", normal, 1e-8 * _size(white.phi, z) @ (_size(white.phi, white.one) + 1)
    pull = fit.pull - fit.ridge * _times(fit.root, white.one)
    yield "the ridge", pull, _EXACT * norm(fit.root) * white.one


def _of_policies(
    step: LayerProgram, policies: Floats, terms: Floats, z: Floats, rng: np.random.Generator
) -> Iterator[_Equation]:
    """Tested on a random combination of the policies, and one of the test functions."""
    fit, spectrum, gram = step.regression, step.layer.spectrum, step.layer.gram
    mix, blend = rng.normal(size=len(policies)), rng.normal(size=terms.shape[2])
    visits, mean, values = mix @ step.visits, mix @ step.mean, step.values @ blend
    tolerance, largest = _EXACT * norm(mix), abs(terms).max() * norm(blend)

    f = np.vecdot(np.tensordot(mix, policies, 1), terms @ blend)
    yield "the test functions", mix @ values - f, tolerance * largest
    error = mean @ z - visits @ _dot(fit.phi, z)
    yield "the mean features", error, tolerance * _size(fit.phi, z)
    error = mix @ step.weights - _dot(fit.inflow, mean)
    yield "the regression's weights", error, tolerance * _size(fit.inflow, abs(step.mean).max(0))
    fits = values @ _dot(fit.inflow, z) + np.vecdot(step.unseen, values) * (fit.pull @ z)
    error = mix @ (step.fits @ blend @ z - fits)
    size = _size(fit.inflow, z).sum() + abs(fit.pull) @ abs(z)
    yield "the regression's fits", error, tolerance * largest * size

    product = spectrum.restore(spectrum.values[:, None] * spectrum.rotate(z[:, None]))[:, 0]
    yield "the spectrum of G", product - _times(gram, z), _EXACT * norm(gram) * z


def _times(matrix: Floats, v: Floats) -> Floats:
    """A block-diagonal matrix (d, k) times v."""
    width = matrix.shape[1]
    return np.asarray(np.matvec(matrix.reshape(-1, width, width), v.reshape(-1, width)).ravel())


def _dot(columns: Columns, v: Floats) -> Floats:
    """Each column's product with v."""
    blocks = v[columns.offsets[:, None] + np.arange(columns.values.shape[1])]
    products = np.vecdot(columns.values, blocks)
    return np.bincount(columns.places, products, columns.size).astype(float)


def _size(columns: Columns, v: Floats) -> Floats:
    """The same in absolute values, to which rounding errors are proportional."""
    return _dot(columns._replace(values=abs(columns.values)), abs(v))
