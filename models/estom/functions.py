"""The test functions of equation (6)."""

from dataclasses import dataclass, replace

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.linalg.features import Features


@dataclass(frozen=True, eq=False)
class TestFunctions:
    """A finite part of F^pi, the same in every layer. Those of F1 come first.

    F1:  f(s) = sum_a pi(a | s) clip[phi(s, a)' theta],  |theta| <= sqrt(d)
    F2:  f(s) = sum_a pi(a | s) |phi(s, a)|_Gamma,       0 <= Gamma <= I

    They act on the features as given or, if `whitened`, on the whitened ones, which have no units.
    """

    __test__ = False  # pytest would take the name for a test's

    thetas: Floats  # (F1, d)
    gammas: Floats  # (F2, d, d), or the diagonals (F2, d, 1), all that one-hot features meet
    whitened: bool = False

    def __post_init__(self) -> None:
        thetas, gammas = np.array(self.thetas, float), np.array(self.gammas, float)
        vars(self).update(thetas=thetas, gammas=gammas)
        dimension = thetas.shape[-1] if thetas.ndim == 2 else 0
        if gammas.shape[1:] not in [(dimension, dimension), (dimension, 1)] or not len(self):
            raise InputError(
                "test functions need thetas (F1, d) and gammas (F2, d, d), not both empty"
            )
        if not (np.vecdot(thetas, thetas) <= dimension * (1 + 1e-9)).all():
            raise InputError("a test function's theta is outside F1: keep its norm within sqrt(d)")
        values = gammas if gammas.shape[2] == 1 else np.linalg.eigvalsh(gammas + gammas.mT) / 2
        if not (abs(values - 0.5) <= 0.5 + 1e-9).all():
            raise InputError("a test function's Gamma is outside F2: keep it between 0 and I")

    @classmethod
    def sample(
        cls,
        dimension: int,
        width: int,
        each: int = 16,
        seed: int | np.random.Generator = 0,
        whitened: bool = False,
    ) -> "TestFunctions":
        """`each` functions of F1 and of F2. `width` is d, or 1 for one-hot features."""
        rng = np.random.default_rng(seed)
        thetas = rng.standard_normal((each, dimension))
        lengths = np.sqrt(dimension) * rng.random(each) ** (1 / dimension)
        thetas *= (lengths / np.linalg.norm(thetas, axis=1))[:, None]
        gammas = rng.random((each, dimension, 1))
        if width > 1:
            bases = np.linalg.qr(rng.standard_normal((each, dimension, dimension))).Q
            gammas = bases @ (gammas * bases.mT)
        return cls(thetas, gammas, whitened)

    def __len__(self) -> int:
        return len(self.thetas) + len(self.gammas)

    def __add__(self, other: "TestFunctions") -> "TestFunctions":
        if self.whitened != other.whitened:
            raise InputError(
                "only one of these test functions is whitened: make both so, or neither"
            )
        thetas = np.concatenate([self.thetas, other.thetas])
        return replace(self, thetas=thetas, gammas=np.concatenate([self.gammas, other.gammas]))

    def __getitem__(self, index: int) -> "TestFunctions":
        """One function alone."""
        chosen = np.arange(len(self)) == range(len(self))[index]
        in_first, in_second = np.split(chosen, [len(self.thetas)])
        return replace(self, thetas=self.thetas[in_first], gammas=self.gammas[in_second])

    def on(self, pairs: Features) -> Floats:
        """Each function's term for every pair, shaped (..., F)."""
        flat = pairs[None]  # all pairs as one layer, since a function is the same in each
        linear = [flat.dot(theta[None]).clip(-1, 1) for theta in self.thetas]
        norms = [flat.norm(gamma[None]) for gamma in self.gammas]
        return np.stack([term[0] for term in linear + norms], axis=-1)
