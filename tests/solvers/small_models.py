"""Models as a user would write them."""

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

from optmdp.models import Capability, Certificate, Form, Language, Model, Program


def knapsack_in_cvxpy(size, whole):
    x, values = cp.Variable(size, name="x", integer=whole), cp.Parameter(size, name="values")
    limits = [x >= 0, x <= 1, Knapsack.weights @ x <= Knapsack.capacity]
    return cp.Problem(cp.Maximize(values @ x + 1), limits)


def knapsack_in_pyomo(size, whole):
    model = pyo.ConcreteModel()
    model.worth = pyo.Param(range(size), mutable=True, initialize=0.0)
    model.x = pyo.Var(range(size), bounds=(0, 1), domain=pyo.Integers if whole else pyo.Reals)
    load = sum(float(weight) * model.x[i] for i, weight in enumerate(Knapsack.weights))
    model.fits = pyo.Constraint(expr=load <= Knapsack.capacity)
    model.profit = pyo.Objective(expr=pyo.sum_product(model.worth, model.x) + 1, sense=pyo.maximize)
    return model


class Knapsack(Model):
    """A maximisation, with a constant term and a unit of 10. It keeps the solver's bound."""

    name = "knapsack"
    weights, capacity, values = np.array([1.0, 2, 3]), 5, np.array([6.0, 10, 12])

    def __init__(self):
        self.whole = Capability.INTEGERS in self.forms[0].needs
        self.optimum = 230 if self.whole else 250

    def program(self, form, around):
        if form.language is Language.CVXPY:
            return Program(knapsack_in_cvxpy, (3, self.whole), {"values": self.values}, unit=10)
        return Program(knapsack_in_pyomo, (3, self.whole), {"worth": self.values}, unit=10)

    def read(self, outcome, around):
        self.bound = outcome.bound
        return outcome.values["x"]

    def certify(self, answer):
        value = 10 * (self.values @ answer + 1)
        return Certificate(abs(self.optimum - value), value)

    def arrays(self):
        return {}


def knapsack(language, *needs):
    forms = (Form("linear", language, frozenset(needs)),)
    return type("Knapsack", (Knapsack,), {"forms": forms})()


def nearest_in_cvxpy(points, dimension):
    rows, target = cp.Parameter((points, dimension), "rows"), cp.Parameter(dimension, "target")
    p = cp.Variable(points, name="p", nonneg=True)
    return cp.Problem(cp.Minimize(cp.sum_squares(p @ rows - target) / 2), [cp.sum(p) == 1])


class Nearest(Model):
    """The mixture of some random points that is nearest to another, with its duality gap."""

    name = "nearest"
    forms = (Form("quadratic", Language.CVXPY, frozenset({Capability.QUADRATIC})),)

    def __init__(self, points=6, spread=1, seed=0):
        rng, units = np.random.default_rng(seed), np.geomspace(1, spread, 10)
        self.rows, self.target = rng.normal(size=(points, 10)) * units, rng.normal(size=10) * units

    def program(self, form, around):
        return Program(nearest_in_cvxpy, self.rows.shape, self.arrays())

    def read(self, outcome, around):
        return outcome.values["p"] / outcome.values["p"].sum()

    def certify(self, answer):
        residual = answer @ self.rows - self.target
        slopes = self.rows @ residual
        return Certificate(answer @ slopes - slopes.min(), residual @ residual / 2)

    def arrays(self):
        return {"rows": self.rows, "target": self.target}
