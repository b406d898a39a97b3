"""A numba type of sixteen float32 values, for SIMD arithmetic in the models' kernels.

LLVM maps each operation to the widest instructions that the processor has. Its own vectoriser needs
long, regular loops, which users with three ratings and boxes in a tree do not offer.

Arithmetic takes `Lanes` or plain numbers. A comparison gives 1 or 0 in each lane. Nothing here
checks an index, and all arrays must be contiguous.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from fairrec.base import Floats

LANES = 16
CHUNK = 8
"""`gather` reads this many columns at a time, so its tables' width must be a multiple of it."""

Lanes: TypeAlias = Any
"""The type for annotations. Its values exist only inside kernels."""

intrinsic: Any = extending.intrinsic  # its own hint counts the argument that numba supplies
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


def aligned_zeros(rows: int, width: int) -> Floats:
    """Return a rows × width float32 table of zeros that starts on a 64-byte cache line."""
    room = np.zeros(rows * width + LANES, np.float32)
    first = -room.ctypes.data // room.itemsize % LANES
    return room[first : first + rows * width].reshape(rows, width)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder: Any, left: Any, right: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, len(picks))(list(picks)))


def _broadcast(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that broadcasts plain numbers to lanes, and then calls `emit`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

    return generate


def _define(function: Any, emit: Callable[..., Any]) -> None:
    """Let a built-in function of two numbers take lanes."""
    type_callable(function)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    for kinds in [(_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
        lower_builtin(function, *kinds)(_lanewise(emit))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b)


def _pick(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _compare(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _FLOATS)


for _name in ("add", "sub", "mul", "truediv"):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_function, _arithmetic(f"f{_name[-3:]}"))
_define(operator.gt, _compare(">"))


@intrinsic
def everywhere(_: Any, number: Any) -> Any:
    """Broadcast a number to every lane."""
    return _lanes(number), _lanewise(lambda builder, value: value)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger value in each lane, or `b` where `a` is NaN."""
    return _lanes(a, b), _lanewise(_pick(">"))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanes(a, b), _lanewise(_pick("<"))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanes(a), _lanewise(lambda builder, a: _call(builder, "llvm.sqrt.v16f32", _FLOATS, a))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, rounded as a matrix product rounds it."""
    emit = _lanewise(lambda builder, *abc: _call(builder, "llvm.fmuladd.v16f32", _FLOATS, *abc))
    return _lanes(a, b, c), emit


@intrinsic
def reaching(_: Any, a: Any, floor: Any) -> Any:
    """Return a bit mask of the lanes that are at least `floor`."""

    def emit(builder: Any, a: Any, floor: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">=", a, floor), ir.IntType(LANES))

    return types.uint16(a, floor), _lanewise(emit)


@intrinsic
def sum_of(_: Any, a: Any) -> Any:
    """Return the sum of all lanes, as a float64."""

    def emit(builder: Any, a: Any) -> Any:
        wide = builder.fpext(a, ir.VectorType(ir.DoubleType(), LANES))
        name = "llvm.vector.reduce.fadd.v16f64"
        return _call(builder, name, ir.DoubleType(), ir.DoubleType()(0), wide)

    return types.float64(a), _lanewise(emit)


@intrinsic
def highest(_: Any, a: Any) -> Any:
    """Return the highest value, its first lane, and `a` with -inf there. No lane may be NaN."""
    result = types.Tuple((types.float32, types.uint16, _lanes))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top = every = values[0]
        for distance in (8, 4, 2, 1):
            across = _shuffle(builder, top, top, [lane ^ distance for lane in range(LANES)])
            top = _pick(">")(builder, top, across)
        bits = builder.bitcast(builder.fcmp_ordered("==", every, top), ir.IntType(LANES))
        first = builder.and_(bits, builder.neg(bits))
        mask = builder.bitcast(first, ir.VectorType(ir.IntType(1), LANES))
        rest = builder.select(mask, _FLOATS([float("-inf")] * LANES), every)
        lane = builder.cttz(bits, cgutils.true_bit)
        value = builder.extract_element(top, _INT(0))
        return context.make_tuple(builder, result, [value, lane, rest])

    return result(a), generate


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any, as_type: Any) -> Any:
    """A pointer to the start of a row of a table that is `LANES` wide."""
    array = context.make_array(kind)(context, builder, array)
    offset = builder.mul(row, row.type(LANES))
    return builder.bitcast(builder.gep(array.data, [offset]), as_type.as_pointer())


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """Read a row of a float32 table that is `LANES` wide."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, table, values[0], values[1], _FLOATS), align=4)

    return _lanes(table, types.intp), generate


@intrinsic
def store(_: Any, table: Any, row: Any, value: Any) -> Any:
    """Write a row of a float32 table that is `LANES` wide."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _row(context, builder, table, values[0], values[1], _FLOATS), align=4
        )

    return types.void(table, types.intp, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch an entry from memory. The index may lie beyond the end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, values[1:]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp), generate


@intrinsic
def flag(_: Any, table: Any, row: Any, mask: Any) -> Any:
    """Test a row of an int32 table, `LANES` wide: 1 where it has a bit of `mask`, and else 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = builder.load(_row(context, builder, table, values[0], values[1], _INTS), align=4)
        first = builder.insert_element(_INTS(None), values[2], _INT(0))
        bits = builder.and_(numbers, _shuffle(builder, first, first, [0] * LANES))
        return builder.uitofp(builder.icmp_unsigned("!=", bits, _INTS(None)), _FLOATS)

    return _lanes(table, types.intp, types.int32), generate


@intrinsic
def gather(
    _: Any, table: Any, indices: Any, row: Any, shift: Any, first: Any, out: Any, at: Any, step: Any
) -> Any:
    """`out[at + c * step] = table[indices[row] >> shift, first + c]`, for c up to `CHUNK`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, numbers, row, shift, first, target, at, step = values
        source = context.make_array(table)(context, builder, source)
        width, start = builder.extract_value(source.shape, 1), builder.gep(source.data, [first])
        numbers = _row(context, builder, indices, numbers, row, _INT)
        chunk, rows = ir.VectorType(ir.FloatType(), CHUNK).as_pointer(), []
        for lane in range(LANES):
            index = builder.lshr(builder.load(builder.gep(numbers, [_INT(lane)])), shift)
            cell = builder.gep(start, [builder.mul(builder.zext(index, cgutils.intp_t), width)])
            rows.append(builder.load(builder.bitcast(cell, chunk), align=4))
        pairs = [_shuffle(builder, rows[n], rows[n + 1], range(LANES)) for n in range(0, LANES, 2)]
        for column in _columns(builder, pairs):
            builder.store(column, _row(context, builder, out, target, at, _FLOATS), align=4)
            at = builder.add(at, step)

    index = types.intp
    return types.void(table, indices, index, types.int32, index, out, index, index), generate


def _columns(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose rows that lie end to end, by parting even and odd places again and again."""
    if len(rows) == 1:
        return rows
    pairs = list(zip(rows[::2], rows[1::2], strict=True))
    even, odd = (
        _columns(builder, [_shuffle(builder, *pair, range(first, 2 * LANES, 2)) for pair in pairs])
        for first in (0, 1)
    )
    return [column for pair in zip(even, odd, strict=True) for column in pair]
