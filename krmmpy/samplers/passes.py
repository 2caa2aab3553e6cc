"""The samplers' inner loop: one pass over the lines for each marker, sixteen lines at a time.

A pass takes the last change of an effect out of the residual and, while the residual is in a
register, multiplies it with the next marker. Markers are read at the addresses in `Columns`.
"""

# numba's stubs keep the typing context in the signature of an intrinsic.
# mypy: disable-error-code="call-arg, var-annotated"

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from krmmpy.runtime.compiled import inline, jit
from krmmpy.runtime.simd import Lowering, Values, Vector, load, splat, store

LANES = 16
_FLOATS = Vector(types.float32)
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


def _integers(values: Sequence[int]) -> ir.Value:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _read(builder: ir.IRBuilder, kind: ir.Type, address: ir.Value) -> ir.Value:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)


def _pick(
    builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int], other: ir.Value | None = None
) -> ir.Value:
    return builder.shuffle_vector(vector, vector if other is None else other, _integers(lanes))


def _call(
    builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, **options: list[str]
) -> ir.Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def _look_up(
    builder: ir.IRBuilder, features: list[str], table: ir.Value, codes: ir.Value
) -> ir.Value:
    """Each lane's entry of the table, by the lowest two bits of its code."""
    if "+avx512f" in features:
        return _call(builder, "llvm.x86.avx512.vpermilvar.ps.512", table.type, table, codes)
    if "+avx" in features:
        half, name = _pick(builder, table, range(8)), "llvm.x86.avx.vpermilvar.ps.256"
        low, high = (
            _call(builder, name, half.type, half, _pick(builder, codes, range(first, first + 8)))
            for first in (0, 8)
        )
        return _pick(builder, low, range(LANES), high)
    odd, high = (
        builder.icmp_unsigned("!=", builder.and_(codes, _integers([bit] * LANES)), codes.type(None))
        for bit in (1, 2)
    )
    a, b, c, d = (_pick(builder, table, [code] * LANES) for code in range(4))
    return builder.select(high, builder.select(odd, d, c), builder.select(odd, b, a))


@intrinsic
def level_table(_: object, address: types.Integer) -> Lowering:
    """A marker's four levels, repeated to fill a vector."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return _pick(builder, _read(builder, ir.VectorType(_FLOAT, 4), args[0]), [0, 1, 2, 3] * 4)

    return _FLOATS(types.int64), emit


@intrinsic
def _from_calls(_: object, address: types.Integer, table: Vector) -> Lowering:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        word = _pick(builder, _read(builder, ir.VectorType(_INT, 1), args[0]), [0] * LANES)
        codes = builder.lshr(word, _integers(range(0, 2 * LANES, 2)))
        features = context.codegen().magic_tuple()[2]  # type: ignore[attr-defined]
        return _look_up(builder, features.split(","), args[1], codes)

    return _FLOATS(types.int64, _FLOATS), emit


@intrinsic
def _from_steps(_: object, address: types.Integer) -> Lowering:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        steps = _read(builder, ir.VectorType(ir.IntType(16), LANES), args[0])
        return builder.sitofp(steps, ir.VectorType(_FLOAT, LANES))

    return _FLOATS(types.int64), emit


@intrinsic
def lane_sum(_: object, vector: Vector) -> Lowering:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), args[0], fastmath=["reassoc"])

    return types.float32(_FLOATS), emit


@intrinsic
def clamp(_: object, vector: Vector, floor: Vector, ceiling: Vector) -> Lowering:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        x, low, high = args
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS), emit


@inline
def covariates(packed: bool, address: int, chunk: int, table: Vector) -> Vector:
    if packed:
        return _from_calls(address + 4 * chunk, table)
    return _from_steps(address + 2 * LANES * chunk) * table


@jit
def shift_and_multiply(
    packed: bool,
    even: bool,
    change: float,
    changed: int,
    changed_levels: int,
    marker: int,
    levels: int,
    residual: np.ndarray,
    weights: np.ndarray,
) -> float:
    """residual -= change × weights × the changed marker; then give marker · residual.

    `even` promises equal weights. Both arrays are padded with zeros to whole vectors.
    """
    table, step = level_table(levels), level_table(changed_levels) * splat(np.float32(change))
    last = residual.size // LANES - 1
    a = b = c = d = splat(np.float32(0))  # sums take turns, so that none waits for the last
    if change == 0:
        for k in range(last):
            r = load(residual, LANES * k)
            a, b, c, d = b, c, d, a + r * covariates(packed, marker, k, table)
    elif even:
        even_step = step * splat(weights[0])
        for k in range(last):
            r = load(residual, LANES * k) - covariates(packed, changed, k, even_step)
            store(residual, LANES * k, r)
            a, b, c, d = b, c, d, a + r * covariates(packed, marker, k, table)
    for k in range(last if even or change == 0 else 0, last + 1):
        shift = load(weights, LANES * k) * covariates(packed, changed, k, step)
        r = load(residual, LANES * k) - shift
        store(residual, LANES * k, r)
        a, b, c, d = b, c, d, a + r * covariates(packed, marker, k, table)
    return lane_sum((a + b) + (c + d))


@jit
def shift_and_multiply_traits(
    packed: bool,
    changes: np.ndarray,
    changed: int,
    changed_levels: int,
    marker: int,
    levels: int,
    residual: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    """As `shift_and_multiply`, for a row of `residual` for each trait, four or two at a time."""
    table, old_table, size = level_table(levels), level_table(changed_levels), weights.size
    for k in range(0, len(changes), 4):
        four, at = k + 2 < len(changes), k * size
        third, fourth = (k + 2, k + 3) if four else (k, k + 1)
        p, q = splat(changes[k]), splat(changes[k + 1])
        r, s = splat(changes[third]), splat(changes[fourth])
        moved = (
            changes[k] != 0 or changes[k + 1] != 0 or changes[third] != 0 or changes[fourth] != 0
        )
        a = b = c = d = splat(np.float32(0))
        if not moved:
            for chunk in range(size // LANES):
                x, i = covariates(packed, marker, chunk, table), LANES * chunk
                a, b = a + x * load(residual, at + i), b + x * load(residual, at + size + i)
                c = c + x * load(residual, third * size + i)
                d = d + x * load(residual, fourth * size + i)
        elif four:
            for chunk in range(size // LANES):
                x, i = covariates(packed, marker, chunk, table), at + LANES * chunk
                old = covariates(packed, changed, chunk, old_table) * load(weights, LANES * chunk)
                a += x * _shifted(residual, i, p * old)
                b += x * _shifted(residual, i + size, q * old)
                c += x * _shifted(residual, i + 2 * size, r * old)
                d += x * _shifted(residual, i + 3 * size, s * old)
        else:
            for chunk in range(size // LANES):
                x, i = covariates(packed, marker, chunk, table), at + LANES * chunk
                old = covariates(packed, changed, chunk, old_table) * load(weights, LANES * chunk)
                a += x * _shifted(residual, i, p * old)
                b += x * _shifted(residual, i + size, q * old)
        scores[third], scores[fourth] = lane_sum(c), lane_sum(d)
        scores[k], scores[k + 1] = lane_sum(a), lane_sum(b)


@inline
def _shifted(residual: np.ndarray, at: int, shift: Vector) -> Vector:
    values = load(residual, at) - shift
    store(residual, at, values)
    return values


@jit
def weighted_squares(
    packed: bool, addresses: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each marker's sum of weight × covariate²."""
    sums = np.zeros(addresses.size)
    for j in range(addresses.size):
        table, total = level_table(levels.ctypes.data + 16 * j), splat(np.float32(0))
        for k in range(weights.size // LANES):
            x = covariates(packed, addresses[j], k, table)
            total += load(weights, LANES * k) * x * x
        sums[j] = lane_sum(total)
    return sums
