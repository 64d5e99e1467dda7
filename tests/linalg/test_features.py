import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from optmdp.linalg.matrices import full, product, ridge_inverse
from optmdp.mdp import Features


@given(st.integers(0, 999), st.sampled_from([(1, 1), (1, 9), (2, 4), (5, 1), (17, 1), (100, 1)]))
def test_block_arithmetic_equals_dense_arithmetic(seed, layout):
    rng, (width, blocks), shape = np.random.default_rng(seed), layout, (2, 6, 3)
    offsets, dimension = width * rng.integers(blocks, size=shape), width * blocks
    features = Features(rng.normal(size=(*shape, width)), offsets, np.ones(shape, bool), dimension)
    phi, weights, vectors = features.dense(), rng.random(shape), rng.normal(size=(2, dimension))

    gram = np.einsum("hsa,hsai,hsaj->hij", weights, phi, phi)
    expected = np.linalg.inv(gram + 0.3 * np.eye(dimension))
    inverse = ridge_inverse(features.gram(weights), 0.3)
    assert_allclose(full(inverse), expected, atol=1e-11)
    assert_allclose(product(inverse, vectors), np.matvec(expected, vectors), atol=1e-11)
    assert_allclose(features.dot(vectors), np.einsum("hsai,hi->hsa", phi, vectors), atol=1e-12)
    assert_allclose(features.sum(weights), np.einsum("hsa,hsai->hi", weights, phi), atol=1e-12)
    norms = np.einsum("hsai,hij,hsaj->hsa", phi, expected, phi)
    assert_allclose(features.squared_norm(inverse), norms, atol=1e-10)
    assert_allclose(Features.of(phi).squared_norm(inverse), norms, atol=1e-10)
    assert_allclose(features.local() @ features.local().mT, phi @ phi.mT, atol=1e-12)
    assert_allclose(features.dot(features.fit(features.dot(vectors))), features.dot(vectors), 1e-7)
