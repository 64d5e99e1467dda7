"""A conformance suite for backends: call `check_backend(yours)` in a test."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from optmdp.errors import InputError
from optmdp.models import MODELS, Model, Status, is_built_in, model_class
from optmdp.models.contract import DEFINED
from optmdp.solvers.backend import Backend, Request, Solution, accuracy_of
from optmdp.solvers.catalogue import choose
from optmdp.solvers.judge import judge

_Example = tuple[Model[Any], float | None]  # with its optimal value, if that is known


def check_backend(
    backend: str | Backend,
    accuracy: str | float | None = None,
    models: Iterable[str | type[Model[Any]]] = (),
) -> list[str]:
    """Try a backend on each model's `examples`, and return the models that it solves.

    Its answers must be certified, cold and warm, and must not depend on earlier solves. It must
    leave the model, the warm start and its earlier answers as they were, and survive a copy to
    another process. An `AssertionError` lists every fault.

    `models` defaults to the built-in ones. For a backend of your own, it has your models too.
    """
    from cloudpickle import dumps

    choice = choose(backend)
    if choice.backend is None:
        raise InputError("auto is a choice among backends: name the one to check")
    gap = accuracy_of(accuracy or choice.accuracy or choice.backend.default_accuracy)
    solved, faults = [], []
    for kind in list(map(model_class, models)) or _default_models(choice.backend):
        for examples in zip(*(kind.examples(t) for t in (1.0, 0.5, 1.0)), strict=True):
            if choice.backend.solves(examples[0][0]):
                if "examples" not in vars(kind):  # a variant has other optima than its parent
                    examples = tuple((model, None) for model, _ in examples)
                solved.append(kind.name)
                faults += [f"{kind.name}: {one}" for one in _faults(choice.backend, examples, gap)]
    if not solved:
        faults.append("it solves no model that has `examples`")
    try:
        dumps(choice.backend)
    except Exception as error:
        faults.append(f"it cannot be pickled after solving ({error})")
    if faults:
        raise AssertionError("\n".join([f"{choice.backend.name} does not conform:", *faults]))
    return list(dict.fromkeys(solved))


def _default_models(backend: Backend) -> list[type[Model[Any]]]:
    """The built-in models, and for an outside backend the others that it claims.

    A backend that takes a built-in model is not held to that model's variants.
    """
    kinds = [model_class(name) for name in MODELS]
    if type(backend).__module__.startswith("optmdp."):
        return kinds
    taken = tuple(kind for kind in kinds if any(backend.solves(m) for m, _ in kind.examples(1.0)))
    others = [kind for kind in DEFINED.values() if hasattr(kind, "name") and not is_built_in(kind)]
    return kinds + [kind for kind in others if not issubclass(kind, taken) and backend.solves(kind)]


def _faults(backend: Backend, examples: Sequence[_Example], accuracy: float) -> Iterator[str]:
    """Solve problems A, B from A's answer, and A again."""
    solutions: list[Solution[Any]] = []
    snapshots = []
    for (model, optimum), start in zip(examples, ["cold", "warm", "cold"], strict=True):
        data = copy.deepcopy(model.arrays())
        warm_start = solutions[0].x if start == "warm" else None
        solution = judge(backend, model, Request(accuracy, warm_start, time_limit=60))
        if not _same(data, model.arrays()):
            yield "it changed the model's data"
            return
        if solution.status is not Status.OPTIMAL:
            said = f"it said {solution.solver_status!r}"
            yield f"a {start} solve is {solution.status}, with gap {solution.gap:.2g}; {said}"
            return
        if optimum is not None and not np.allclose(solution.objective, optimum, 0, 20 * accuracy):
            yield f"its objective is {solution.objective}, where the optimum is {optimum}"
        solutions.append(solution)
        snapshots.append(copy.deepcopy(_arrays(solution.x)))
    if not all(_same(old, _arrays(s.x)) for old, s in zip(snapshots, solutions, strict=True)):
        yield "it overwrote an earlier answer or the warm start"
    if not _same(snapshots[0], snapshots[2]):
        yield "the same problem got another answer the second time"


def _arrays(answer: Any) -> dict[str, Any]:
    parts = {"x": answer} if isinstance(answer, np.ndarray | list) else vars(answer)
    return {name: part for name, part in parts.items() if isinstance(part, np.ndarray | list)}


def _same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(np.allclose(first[name], second[name], rtol=1e-12, atol=1e-12) for name in first)
