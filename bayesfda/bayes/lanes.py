"""Linear algebra on many small matrices at once.

The last axis of every array holds ``LANES`` separate problems and must be contiguous, so each
step is one vector instruction. A matrix of eight rows is too small for BLAS to help with.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.compiling import compiled

LANES = 32
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def _dot(*, keep: bool, operation: str) -> Any:
    """``out (+ or -)= sum_k a[k] * b[k]``, for ``b`` (k, lane) and ``a`` (k, lane) or (k,).

    It is written in LLVM because numba stores a vectorised sum to memory after every term.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, a, b = (
            context.make_array(kind)(context, builder, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )

        def row(array: Any, k: Any, kind: Any) -> Any:
            offset = builder.mul(k, builder.extract_value(array.strides, 0))
            start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
            address = builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())
            return builder.load(address, align=8)

        target = builder.bitcast(out.data, _VECTOR.as_pointer())
        zero = ir.Constant(_VECTOR, None)
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8) if keep else zero)
        with cgutils.for_range(builder, builder.extract_value(b.shape, 0)) as loop:
            if signature.args[1].ndim == 2:
                left = row(a, loop.index, _VECTOR)
            else:
                index = ir.IntType(32)
                left = builder.insert_element(zero, row(a, loop.index, ir.DoubleType()), index(0))
                everywhere = ir.Constant(ir.VectorType(index, LANES), None)
                left = builder.shuffle_vector(left, zero, everywhere)
            term = builder.fmul(left, row(b, loop.index, _VECTOR), flags=["contract"])
            added = getattr(builder, operation)(builder.load(total), term, flags=["contract"])
            builder.store(added, total)
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    @intrinsic
    def dot(_: Any, out: Any, a: Any, b: Any) -> Any:
        return types.void(out, a, b), generate

    return dot


set_dot = _dot(keep=False, operation="fadd")
add_dot = _dot(keep=True, operation="fadd")
subtract_dot = _dot(keep=True, operation="fsub")


@compiled
def aligned(rows: int) -> Floats:
    """Zeros (row, lane) that start on a cache line; a load across two lines costs double."""
    space = np.zeros(rows * LANES + 8)
    skip = (8 - np.int64(space.ctypes.data) // 8 % 8) % 8
    return space[skip : skip + rows * LANES].reshape(rows, LANES)


@compiled
def cholesky(matrix: Floats, size: int, log_determinant: Floats) -> None:
    """Factor the leading lower triangle in place, leaving the *reciprocals* on the diagonal."""
    product = np.ones(LANES)
    for j in range(size):
        for i in range(j, size):
            subtract_dot(matrix[i, j], matrix[i, :j], matrix[j, :j])
        for lane in range(LANES):
            product[lane] *= matrix[j, j, lane]
            matrix[j, j, lane] = 1 / np.sqrt(matrix[j, j, lane])
        for i in range(j + 1, size):
            set_dot(matrix[i, j], matrix[i, j : j + 1], matrix[j, j : j + 1])
        # Logarithms are slow, and the product of a dozen pivots does not overflow.
        if j % 12 == 11 or j == size - 1:
            for lane in range(LANES):
                log_determinant[lane] += np.log(product[lane])
                product[lane] = 1.0


@compiled
def solve_lower(factor: Floats, vector: Floats, first: int, size: int) -> None:
    """``L^-1 vector`` in place, for a vector that is zero before ``first``."""
    for j in range(first, size):
        subtract_dot(vector[j], factor[j, first:j], vector[first:j])
        set_dot(vector[j], factor[j, j : j + 1], vector[j : j + 1])


@compiled
def solve_upper(factor: Floats, vector: Floats, size: int) -> None:
    """``L'^-1 vector`` in place."""
    for j in range(size - 1, -1, -1):
        subtract_dot(vector[j], factor[j + 1 : size, j], vector[j + 1 : size])
        set_dot(vector[j], factor[j, j : j + 1], vector[j : j + 1])
