"""Eight small problems at once, one in each lane of a vector register.

A matrix of shape (m, n, 8) is read as an (m, n) matrix of vectors. Inside a kernel, those vectors
have the arithmetic of numbers, so an algorithm is written once and runs on eight problems in step.
Without compilation they are NumPy arrays of length 8, and the same code runs.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

from optmdp.arrays import Floats
from optmdp.compiled import kernel

LANES = 8
SPARE = 3  # rows past a matrix's last, since rows are worked on four at a time
Lanes: TypeAlias = Any  # a vector, or a matrix of vectors

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def spread(number: float) -> Lanes:
    """The same number in every lane."""
    return np.full(LANES, number)


def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


def larger(x: Lanes, y: Lanes) -> Lanes:
    return np.where(x < y, y, x)


def if_less(x: Lanes, y: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """`then` in the lanes where x < y, and `otherwise` in the rest and where either is NaN."""
    return np.where(x < y, then, otherwise)


@kernel
def allocate(rows: int, columns: int) -> Floats:
    """Zeros (rows, columns, 8), placed so that no vector straddles two cache lines."""
    size = rows * columns * LANES
    room = np.zeros(size + LANES)
    start = (-np.intp(room.ctypes.data) % 64) // 8
    return room[start : start + size].reshape(rows, columns, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_lanes(_: Any, numbers: Any) -> Any:
    """The (m, n) matrix of vectors that shares its memory with `numbers`, from `allocate`."""
    kind = types.Array(_LANES, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(numbers)(context, builder, arguments[0])
        view = context.make_array(kind)(context, builder)
        context.populate_array(
            view,
            data=builder.bitcast(source.data, view.data.type),
            shape=[builder.extract_value(source.shape, axis) for axis in range(2)],
            strides=[builder.extract_value(source.strides, axis) for axis in range(2)],
            itemsize=builder.extract_value(source.strides, 1),
            meminfo=source.meminfo,
        )
        context.nrt.incref(builder, numbers, arguments[0])
        return view._getvalue()

    return kind(numbers), emit


as_lanes: Any = np.asarray if numba.config.DISABLE_JIT else intrinsic(_as_lanes)


def _spread(context: Any, builder: Any, kind: Any, number: Any) -> Any:
    if kind == _LANES:
        return number
    places = ir.VectorType(ir.IntType(32), LANES)
    number = context.cast(builder, number, kind, types.float64)
    first = builder.insert_element(_VECTOR(None), number, places.element(0))
    return builder.shuffle_vector(first, first, places(None))


def _sqrt(builder: Any, x: Any) -> Any:
    name, kind = f"llvm.sqrt.v{LANES}f64", ir.FunctionType(_VECTOR, [_VECTOR])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, [x])


def _if_less(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach Numba a function of vectors, among whose arguments a number stands for all lanes."""

    def result(*kinds: Any) -> Any:
        return _LANES if _LANES in kinds or function is spread else None

    typers = {
        1: lambda x: result(x),
        2: lambda x, y: result(x, y),
        4: lambda x, y, then, otherwise: result(x, y),
    }
    type_callable(function)(lambda _: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    for kinds in product([_LANES, types.Number], repeat=arity):
        if result(*kinds) is not None:
            lower_builtin(function, *kinds)(lower)


_define(spread, 1, lambda builder, x: x)
_define(sqrt, 1, _sqrt)
_define(larger, 2, lambda builder, x, y: _if_less(builder, x, y, y, x))
_define(if_less, 4, _if_less)
_define(operator.add, 2, lambda builder, x, y: builder.fadd(x, y, flags=["contract"]))
_define(operator.sub, 2, lambda builder, x, y: builder.fsub(x, y, flags=["contract"]))
_define(operator.mul, 2, lambda builder, x, y: builder.fmul(x, y, flags=["contract"]))
_define(operator.truediv, 2, lambda builder, x, y: builder.fdiv(x, y))


Four = tuple[Lanes, Lanes, Lanes, Lanes]


@kernel
def four_entries(rows: Lanes, i: int, k: int) -> Four:
    """Entry k of the rows i to i + 3."""
    j = np.uintp(k)
    a, b = rows[np.uintp(i), j], rows[np.uintp(i + 1), j]
    return a, b, rows[np.uintp(i + 2), j], rows[np.uintp(i + 3), j]


@kernel
def add_four(sums: Four, terms: Four, x: Lanes) -> Four:
    a, b = sums[0] + terms[0] * x, sums[1] + terms[1] * x
    return a, b, sums[2] + terms[2] * x, sums[3] + terms[3] * x


@kernel
def four_products(rows: Lanes, i: int, j: int, start: int, stop: int) -> Four:
    """The inner products of the rows i to i + 3 with row j, over the entries start to stop."""
    sums = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for k in range(np.uintp(start), np.uintp(stop)):
        sums = add_four(sums, four_entries(rows, i, k), rows[np.uintp(j), np.uintp(k)])
    return sums


def workspace(lanes: int | None, rows: int, columns: int) -> tuple[Floats, Lanes]:
    """Zeros (rows, columns, lanes), and the matrix of vectors that shares their memory.

    With `lanes` None, it is a matrix of plain numbers: one kernel then serves a lone problem too.
    """
    return (_in_step if lanes else _alone)(lanes, rows, columns)


def _in_step(lanes: int | None, rows: int, columns: int) -> tuple[Floats, Lanes]:
    numbers = allocate(rows, columns)
    return numbers, as_lanes(numbers)


def _alone(lanes: int | None, rows: int, columns: int) -> tuple[Floats, Lanes]:
    numbers = np.zeros((rows, columns, 1))
    return numbers, numbers.reshape(rows, columns)


overload(workspace, strict=False)(
    lambda lanes, rows, columns: _alone if lanes == types.none else _in_step
)
