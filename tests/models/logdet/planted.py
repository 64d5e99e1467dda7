"""Plant a fault in each kernel of the logdet programs, and print what becomes of the answers.

Run with NUMBA_DISABLE_JIT=1, where a kernel's callers look it up by name and so meet the fault.
"""

import inspect
import json
import pkgutil
import sys
import warnings
from contextlib import ExitStack, suppress
from importlib import import_module
from unittest import mock

import cvxpy as cp
import numpy as np

from optmdp.models import LogdetStep
from optmdp.models.logdet.variants import variant
from optmdp.solvers import Solvers, solve
from optmdp.solvers.lone_step import LoneStep

PACKAGES = "optmdp.solvers.native.logdet", "optmdp.models.logdet.kernels"
SHARED = "optmdp.models.logdet.tape", "optmdp.models.logdet.variants.recording"


class Hybrid(LogdetStep):
    @staticmethod
    def regulariser(p, log_det):
        return cp.square(p[0] + p[1]) - log_det - cp.sum(cp.entr(p))


class Capped(LogdetStep):
    @staticmethod
    def regulariser(p, log_det):
        return -log_det - cp.sum(cp.entr(p))

    @staticmethod
    def constraints(p, available):
        return [p <= 0.4]


def cases():
    """Each is its points (n, A, d), costs (n, A), model, options and whether it is a lone step."""
    rng = np.random.default_rng(0)

    def data(*shape):
        return rng.normal(size=shape), 3 * rng.random(shape[:2])

    thin, costs = data(1, 5, 2)
    thin[..., 1] = thin[..., 0] + 1e-5 * thin[..., 1]
    limits = {"A_ub": [np.arange(25) % 2, np.eye(25)[0]], "b_ub": [0.1, 0.05]}
    return [
        (*data(1, 6, 2), LogdetStep, {}, False),
        (*data(1, 6, 2), LogdetStep, {}, True),
        (*data(1, 3, 2), LogdetStep, {}, False),
        (thin, costs, LogdetStep, {}, False),
        (*data(8, 4, 1), LogdetStep, {}, False),
        (*data(1, 25, 1), LogdetStep, {key: x[:1] for key, x in limits.items()}, False),
        (*data(1, 25, 1), LogdetStep, limits, False),
        (*data(1, 4, 1), Hybrid, {}, False),
        (*data(8, 4, 1), Capped, {}, False),
    ]


def certified(points, costs, kind, limits, lone):
    """The answer if it is `optimal`, and otherwise None."""
    variant._tape.cache_clear()
    variant._rows.cache_clear()
    with suppress(Exception):
        if lone:
            step = LoneStep(Solvers("native", accuracy="medium"), kind)
            return step(points[0], costs[0], np.ones(costs.shape[1], bool))[None]
        return solve(kind.from_costs(points, costs, **limits), "native", "medium").x
    return None


def values(p, points, costs, kind, limits, lone):
    """The objective from the raw points, by LAPACK. Infinite where a constraint is broken."""
    z = np.linalg.qr(np.pad(points, [(0, 0), (0, 0), (0, 1)], constant_values=1)).Q
    found = np.vecdot(costs, p) - np.linalg.slogdet(z.mT * p[:, None] @ z).logabsdet
    if kind is not LogdetStep:
        found += np.vecdot(p, np.log(p)) + (kind is Hybrid) * (p[:, 0] + p[:, 1]) ** 2
    if kind is Capped:
        limits = {"A_ub": np.eye(4), "b_ub": 0.4}
    broken = limits and (p @ np.transpose(limits["A_ub"]) - limits["b_ub"]).max() > 1e-5
    return np.where(broken or p.min() < 0 or abs(p.sum(axis=1) - 1).max() > 1e-8, np.inf, found)


def spoilt(value):
    """A number that is off by a fifth, a count by one, or an array at one entry."""
    if isinstance(value, tuple):
        parts = [spoilt(part) for part in value]
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    if isinstance(value, np.ndarray) and value.size and value.dtype == float:
        value = value.copy()
        value.flat[min(1, value.size - 1)] += 0.2 * abs(value).max()
    elif isinstance(value, float):
        value *= 1.2
    return value


def arrays_in(values):
    for value in values:
        if isinstance(value, tuple):
            yield from arrays_in(value)
        elif isinstance(value, np.ndarray) and value.dtype != bool:
            yield value


def faulty(function, integers):
    """`function`, with a wrong entry in its result and in each array that it writes."""

    def planted(*arguments):
        before = [(array, array.copy()) for array in arrays_in(arguments)]
        result = function(*arguments)
        for array, old in before:
            written = np.flatnonzero((array != old) & (array == array))
            if len(written) and (array.dtype != float) == bool(integers):
                place = written[min(1, len(written) - 1)]
                array.flat[place] += integers or 0.2 * abs(array.flat[written]).max()
        return result if integers else spoilt(result)

    return planted


def kernels():
    found = [pkgutil.walk_packages(import_module(x).__path__, f"{x}.") for x in PACKAGES]
    for name in [*(module.name for each in found for module in each), *SHARED]:
        for key, function in vars(import_module(name)).items():
            if inspect.isfunction(function) and function.__module__ == name:
                yield f"{name.rpartition('.')[2]}.{key}", function


def replaced(function, new):
    stack = ExitStack()
    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if name.startswith("optmdp.") else []:
            if value is function:
                stack.enter_context(mock.patch.object(module, key, new))
    return stack


def main():
    functions = dict(kernels())
    batching = functions.pop("threads.worth_batching")
    replaced(batching, lambda problems, *_: problems >= 8).pop_all()
    least, called = [], []
    for case in cases():
        with ExitStack() as stack:
            spies = {name: mock.Mock(wraps=function) for name, function in functions.items()}
            for name, spy in spies.items():
                stack.enter_context(replaced(functions[name], spy))
            least.append(values(certified(*case), *case))
        called.append({name for name, spy in spies.items() if spy.called})

    report = {}
    for name, function in functions.items():
        for integers in (0, 1, -1) if name.endswith(("find_spans", "find_twins")) else (0,):
            users = [k for k, names in enumerate(called) if name in names]
            verdicts = report.setdefault(name, [])
            with replaced(function, faulty(function, integers)):
                for k in users:
                    p = certified(*cases()[k])
                    right = p is not None and (values(p, *cases()[k]) <= least[k] + 1e-4).all()
                    verdicts.append("refused" if p is None else "right" if right else "wrong")
    print(json.dumps(report))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
