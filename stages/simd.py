"""Sixteen float32 values as one numba value, which LLVM maps to the processor's vector registers.

numba's own vectoriser can neither hold a tile of a matrix product in registers nor promise an order of
summation. Filters and search need the first for speed, and search needs the second so that every engine
computes the same distance.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from pictier.stages.jit import Deferred, compiled, compiled_inline, deferred_module, intrinsic

types, cgutils = deferred_module("numba.core.types"), deferred_module("numba.core.cgutils")

LANES = 16

# For code that allocates nothing. Without reference counts, threads don't contend for the arrays they share.
kernel = compiled(_nrt=False)
inlined = compiled_inline(_nrt=False)

VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _lanes_type() -> Any:
    """Teaches numba the type and its arithmetic."""
    from numba import extending
    from numba.core.types import Type

    class Lanes(Type):
        pass

    @extending.register_model(Lanes)
    class LanesModel(extending.models.PrimitiveModel):
        def __init__(self, manager: Any, lanes_type: Any) -> None:
            super().__init__(manager, lanes_type, VECTOR)

    made = Lanes("Lanes")

    def define(symbol: Callable[..., Any], instruction: str) -> None:
        @extending.intrinsic
        def apply(typing: Any, a: Any, b: Any) -> Any:
            return made(a, b), lambda _, builder, __, values: getattr(builder, instruction)(*values)

        @extending.overload(symbol, jit_options={"forceinline": True})
        def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants both signatures alike
            return (lambda a, b: apply(a, b)) if a == b == made else None

    define(operator.add, "fadd")
    define(operator.sub, "fsub")
    define(operator.mul, "fmul")
    return made


lanes = Deferred(_lanes_type)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), VECTOR.as_pointer())


def shuffle(builder: Any, vector: Any, sources: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(sources))(list(sources)))


def _call(builder: Any, name: str, arguments: Any) -> Any:
    signature = ir.FunctionType(VECTOR, [VECTOR] * len(arguments))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """array.flat[start : start + LANES] of a contiguous array."""
    return lanes(array, types.intp), lambda *site: site[1].load(_address(*site), align=4)


@intrinsic
def store(typing: Any, array: Any, start: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, lanes), generate


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """The value in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(VECTOR, None), arguments[0], ir.IntType(32)(0))
        return shuffle(builder, first, [0] * LANES)

    return lanes(types.float32), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded once or twice, as is faster on this processor."""
    return lanes(a, b, c), lambda _, builder, __, values: _call(builder, f"llvm.fmuladd.v{LANES}f32", values)


@intrinsic
def absolute(typing: Any, a: Any) -> Any:
    return lanes(a), lambda _, builder, __, values: _call(builder, f"llvm.fabs.v{LANES}f32", values)


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of the lanes, by folding them in half."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], LANES // 2
        while half:
            vector = builder.fadd(vector, shuffle(builder, vector, [lane ^ half for lane in range(LANES)]))
            half //= 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(a), generate


@intrinsic
def at_least(typing: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i says whether a[i] ≥ b[i]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)
