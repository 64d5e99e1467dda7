"""`continuous`: an exactly linear MDP whose states are the points of a circle."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from optmdp.arrays import Floats, Ints
from optmdp.linalg.distributions import draw
from optmdp.mdp.factored import from_arrays
from optmdp.mdp.families.finite import Family
from optmdp.mdp.limits import check_size
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.simulator import Simulator

TURN = 2 * np.pi


class Continuous(Family):
    """Walk round a circle, against a slope, to a goal that pays in the last layer."""

    name: ClassVar[str] = "continuous"

    dimension: int = Field(4, ge=2)
    horizon: PositiveInt = 3
    actions: PositiveInt = 4
    seed: NonNegativeInt = 0
    nodes: int = Field(128, ge=16)  # of the fine quadrature, for each dimension

    def build(self) -> "Circle":
        check_size(self.horizon, self.nodes * self.dimension, self.actions, self.dimension)
        return Circle(self)


class Circle(Simulator):
    """States are angles, and d sites c_i are evenly spaced. With f the wrapped Cauchy density,

        phi_i(s, a)  is proportional to  f(s + stride_a - c_i)^2 exp(sin(2 s + phase_{a,i}))
        psi_i(s')    = f(s' - c_i)

    So an action aims at a point nearby, picks a site close to it, and lands around that site.
    Features lie on the simplex, which makes phi' psi a density. Episodes start at the angle 0.
    """

    def __init__(self, options: Continuous) -> None:
        self.name, self.horizon, self._nodes = str(options), options.horizon, options.nodes
        d, H, A = options.dimension, options.horizon, options.actions
        rng = np.random.default_rng(options.seed)
        self._sites = TURN * np.arange(d) / d
        self._concentration = np.exp(-0.6 / d)  # a site's spread shrinks with their spacing
        strides = np.linspace(-1, 1, A) * TURN / max(4, 2 * H)
        self._strides = rng.permuted(np.tile(strides, (H, 1)), axis=1)
        self._phases = TURN * rng.random((H, A, d))
        # Every step towards the goal costs a little more, so acting greedily never gets there.
        nearness = (1 + np.cos(self._sites - TURN * rng.uniform(0.4, 0.6))) / 2
        self.theta = 0.4 + (0.3 * nearness + 0.1 * rng.random((H, d))) / H
        self.theta[-1] = 1 - nearness**2

    def begin(self, uniforms: Floats) -> Floats:
        return np.zeros(len(uniforms))

    def features(self, layer: int, states: Floats) -> Floats:
        return self._phi(layer, states[:, None], slice(None))

    def move(self, layer: int, states: Floats, actions: Ints, uniforms: Floats) -> Floats:
        phi = self._phi(layer, states, actions)
        site = draw(phi, uniforms)
        # Where the uniform fell within its site's share is uniform again.
        chosen = np.arange(len(site)), site
        quantile = (phi.cumsum(axis=-1)[chosen] - uniforms) / phi[chosen]
        spread = (1 - self._concentration) / (1 + self._concentration)
        offset = 2 * np.arctan(spread * np.tan(np.pi * (quantile - 0.5)))
        return np.asarray((self._sites[site] + offset) % TURN)

    def quadratures(self) -> Sequence[LinearMDP]:
        return self._rules

    def quadrature(self, nodes: int) -> LinearMDP:
        """The trapezoid rule: the same MDP on this many evenly spaced states.

        It converges geometrically for smooth policies, and like 1 / nodes for those that jump.
        """
        states = TURN * np.arange(nodes) / nodes
        phi = [self.features(h, states) for h in range(self.horizon)]
        density = self._density(states - self._sites[:, None])
        psi = np.tile(density / density.sum(axis=1, keepdims=True), (self.horizon, 1, 1))
        return from_arrays(phi, psi, self.theta, decoy=1 - self.theta, name=self.name)

    @cached_property
    def _rules(self) -> list[LinearMDP]:
        # Two coarse rules that share no nodes with the fine one, as one may agree by chance.
        fine = self._nodes * len(self._sites)
        return [self.quadrature(nodes) for nodes in (fine, fine // 4 + 1, fine // 8 + 1)]

    def _phi(self, layer: int, states: Floats, actions: Ints | slice) -> Floats:
        aims = (states + self._strides[layer, actions])[..., None]
        ripple = np.sin(2 * states[..., None] + self._phases[layer, actions])
        weights = self._density(aims - self._sites) ** 2 * np.exp(ripple)
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

    def _density(self, angles: Floats) -> Floats:
        rho = self._concentration
        return np.asarray((1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(angles)) / TURN)
