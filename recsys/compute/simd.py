"""The processor's vector instructions, for the inner loops that numba does not find by itself.

They are written in LLVM's portable terms, and work only inside kernels. None checks a bound.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

from recsys.compute.arrays import Floats

_FEATURES = (numba.config.CPU_FEATURES or codegen.get_host_cpu_features()).split(",")
WIDTH = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4  # floats in a register
RUN = 32  # floats that one comparison covers


class _Register(numba.types.Type):  # type: ignore[misc]
    """WIDTH floats."""


_REGISTER, _FLOATS = _Register("register"), ir.VectorType(ir.FloatType(), WIDTH)
register_model(_Register)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


@intrinsic
def load(_: Any, array: Any, first: Any) -> Any:
    """From a contiguous array, whose entries `first` counts."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, array, given, _FLOATS), align=4)

    return _REGISTER(array, numba.intp), generate


@intrinsic
def store(_: Any, array: Any, first: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, array, given, _FLOATS), align=4)

    return numba.void(array, numba.intp, _REGISTER), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A register that holds the value in every place."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _repeated(builder, given[0], _FLOATS)

    return _REGISTER(numba.float32), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left × right, place by place."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        product = builder.fmul(*given[1:], flags=["contract"])
        return builder.fadd(given[0], product, flags=["contract"])

    return _REGISTER(_REGISTER, _REGISTER, _REGISTER), generate


def _comparison(operator: str) -> Callable[[Floats, int, np.float32], int]:
    """A function of an array, a place and a bound: one bit for each of RUN floats from there."""

    @intrinsic
    def compare(_: Any, array: Any, first: Any, bound: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            run = ir.VectorType(ir.FloatType(), RUN)
            values = builder.load(_address(context, builder, array, given, run), align=4)
            flags = builder.fcmp_ordered(operator, values, _repeated(builder, given[2], run))
            return builder.zext(builder.bitcast(flags, ir.IntType(RUN)), ir.IntType(64))

        return numba.int64(array, numba.intp, numba.float32), generate

    return compare  # type: ignore[no-any-return]


above, at_least = _comparison(">"), _comparison(">=")


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.ctpop(given[0])

    return numba.int64(numba.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, first: Any) -> Any:
    """Start fetching 256 bytes into the cache."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        start, word = _address(context, builder, array, given, cgutils.int8_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 256, 64):  # for reading, kept in all caches, as data
            builder.call(hint, [builder.gep(start, [word(line)]), word(0), word(3), word(1)])

    return numba.void(array, numba.intp), generate


def _address(context: Any, builder: Any, kind: Any, given: Any, of: Any) -> Any:
    """Of the entry that the first two arguments name."""
    if kind.dtype not in (numba.float32, numba.int32) or kind.layout != "C":
        raise TypeError(f"Vector instructions need contiguous 32-bit numbers, not {kind}.")
    data = context.make_array(kind)(context, builder, given[0]).data
    return builder.bitcast(builder.gep(data, [given[1]]), of.as_pointer())


def _repeated(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.count)(None))
