"""Products of 8-bit codes, four to a lane, with the best instructions that this processor has.

Codes and their int32 sums travel as the bits of float32 lanes, so they load, spread and pack as those do.
"""

from functools import cache
from typing import Any

from llvmlite import ir

from pictier.stages.jit import intrinsic
from pictier.stages.simd import LANES, VECTOR, cgutils, lanes, shuffle

LARGEST_SIGNED = 127
_VNNI, _AVX2 = "+avx512vnni", "+avx2"


@cache
def _has(feature: str) -> bool:
    from numba.core.registry import cpu_target

    return feature in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def relative_speed() -> float:
    """How many products of codes take the time of one product of floats."""
    return 4.0 if _has(_VNNI) else 2.0 if _has(_AVX2) else 0.5


def unsigned_zero() -> int:
    """Unsigned codes have this added. AVX2 saturates if they use the eighth bit."""
    return 128 if _has(_VNNI) else 64


def _integers(bits: int, count: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count)


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _with_vnni(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    # LLVM brings this older signature, of whole words, up to date.
    return _call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, unsigned, signed)


def _with_avx2(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    halves, shorts = [], _integers(16, 16)
    for half in (range(8), range(8, LANES)):
        codes = (
            builder.bitcast(shuffle(builder, each, half), _integers(8, 32)) for each in (unsigned, signed)
        )
        pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *codes)
        halves.append(_call(builder, "llvm.x86.avx2.pmadd.wd", _integers(32, 8), pairs, shorts([1] * 16)))
    return builder.add(sums, builder.shuffle_vector(*halves, sums.type(list(range(LANES)))))


def _plainly(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    last = sums.type([24] * LANES)
    for shift in (0, 8, 16, 24):
        a, b = (builder.shl(each, sums.type([shift] * LANES)) for each in (unsigned, signed))
        sums = builder.add(sums, builder.mul(builder.lshr(a, last), builder.ashr(b, last)))
    return sums


@intrinsic
def add_byte_products(typing: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Adds to each lane's sum the products of its four pairs of codes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, before = (builder.bitcast(argument, _integers(32, LANES)) for argument in arguments)
        add = _with_vnni if _has(_VNNI) else _with_avx2 if _has(_AVX2) else _plainly
        return builder.bitcast(add(builder, before, a, b), VECTOR)

    return lanes(unsigned, signed, sums), generate


@intrinsic
def as_floats(typing: Any, sums: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], _integers(32, LANES)), VECTOR)

    return lanes(sums), generate
