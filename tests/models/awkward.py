"""Features as real data has them."""

import numpy as np

KINDS = ["mixed units", "near dependence", "duplicates", "float32", "integers", "penalty"]


def awkward(kind, features, rng):
    """An awkward version of features (..., d) whose entries are multiples of 1/16."""
    d = features.shape[-1]
    if kind == "mixed units":
        return features * 10.0 ** rng.permutation(np.linspace(-6, 6, d))
    if kind == "near dependence":
        return features @ (np.ones((d, d)) + 2.0**-20 * np.eye(d))
    if kind == "duplicates":
        return np.concatenate([features, features[..., :2]], axis=-1)
    if kind == "float32":
        return (features * 1000).astype(np.float32)
    if kind == "integers":
        return np.rint(16 * features).astype(np.int64)
    penalty = 1e10 * (rng.random((*features.shape[:-1], 1)) < 0.3)
    return np.concatenate([features, penalty], axis=-1)
