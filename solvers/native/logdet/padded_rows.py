"""The one vector instruction sequence from which the small-matrix kernels are built.

LLVM vectorises long loops well, but leaves rows of 4 to 64 numbers mostly to scalar code. So
matrices are padded to whole vectors, and their one inner loop is spelled out here. LLVM lowers it
to whatever registers the processor has.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from optmdp.arrays import Floats
from optmdp.compiled import kernel

LANES = 8
_FAST = ("contract",)


@kernel
def padded(rows: int, columns: int) -> Floats:
    """A zero matrix with room for `columns`, rounded up to whole vectors."""
    return np.zeros((rows, (columns + LANES - 1) // LANES * LANES))


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    out, i, weights, j, rows, terms, columns, scale = (
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    first, last = cgutils.unpack_tuple(builder, terms)
    start, stop = cgutils.unpack_tuple(builder, columns)
    index = start.type

    def address(matrix: Any, row: Any, column: Any, kind: Any) -> Any:
        offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
        return builder.bitcast(builder.gep(matrix.data, [offset]), kind.as_pointer())

    def spread(number: Any, vector: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(32), vector.count)
        single = builder.insert_element(vector(None), number, lanes.element(0))
        return builder.shuffle_vector(single, single, lanes(None))

    start = builder.and_(start, index(-LANES))
    stop = builder.and_(builder.add(stop, index(LANES - 1)), index(-LANES))
    for width in (4 * LANES, LANES):  # four independent sums hide the latency of each
        vector = ir.VectorType(ir.DoubleType(), width)
        total = cgutils.alloca_once(builder, vector)
        end = builder.add(start, builder.and_(builder.sub(stop, start), index(-width)))
        with cgutils.for_range_slice(builder, start, end, index(width)) as (column, _):
            target = address(out, i, column, vector)
            builder.store(builder.load(target, align=8), total)
            with cgutils.for_range_slice(builder, first, last, index(1)) as (k, _):
                weight = spread(builder.load(address(weights, k, j, vector.element)), vector)
                row = builder.load(address(rows, k, column, vector), align=8)
                term = builder.fmul(weight, row, flags=_FAST)
                builder.store(builder.fsub(builder.load(total), term, flags=_FAST), total)
            builder.store(builder.fmul(builder.load(total), spread(scale, vector)), target, align=8)
        start = end


def _subtract_rows(
    _: Any, out: Any, i: Any, weights: Any, j: Any, rows: Any, terms: Any, columns: Any, scale: Any
) -> Any:
    matrix, index = types.float64[:, ::1], types.intp
    pair = typeof((0, 0))
    return types.void(matrix, index, matrix, index, matrix, pair, pair, types.float64), _emit


def _in_numpy(
    out: Any, i: Any, weights: Any, j: Any, rows: Any, terms: Any, columns: Any, scale: Any
) -> None:
    """out[i, columns] = scale * (out[i, columns] - weights[terms, j] @ rows[terms, columns]).

    `terms` and `columns` are pairs (start, stop). The columns are widened to whole vectors, so
    `out` and `rows` must come from `padded`.
    """
    terms = slice(*terms)
    columns = slice(columns[0] // LANES * LANES, -(-columns[1] // LANES) * LANES)
    out[i, columns] = scale * (out[i, columns] - weights[terms, j] @ rows[terms, columns])


subtract_rows: Any = _in_numpy if numba.config.DISABLE_JIT else intrinsic(_subtract_rows)
