"""Short float32 vectors for kernels.

numba cannot keep an array of running sums in registers, which is what descriptors, votes and matrix products need.
A `Lanes` value is an LLVM vector, which LLVM maps to whatever the processor has. It supports + - * / with
another of its width or with a number. Offsets count elements of a C-contiguous array and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from facelm.runtime.jit import inlined

Vector = Any
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.width))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, width: int) -> Any:
    element = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(element, ir.VectorType(context.get_data_type(array_type.dtype), width).as_pointer())


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, width: int) -> Any:
    if isinstance(value_type, Lanes):
        return value
    blank = ir.VectorType(_FLOAT, width)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, value_type, types.float32), _INT(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, width)(None))


def _call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{arguments[-1].type.count}f32")
    return builder.call(function, arguments, fastmath=("reassoc", "nnan", "nsz"))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` elements of a float32 or integer array. The width must be a constant."""
    if not isinstance(width, types.IntegerLiteral) or array.layout != "C":
        return None
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = builder.load(_pointer(context, builder, array, values[0], values[1], lanes.width), align=1)
        if array.dtype == types.float32:
            return stored
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(stored, context.get_value_type(lanes))

    return lanes(array, types.intp, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write to a float32 array, or to a uint8 one, dropping the fractions."""
    if array.layout != "C" or array.dtype not in (types.float32, types.uint8):
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values[0], values[1], vector.width)
        stored_type = ir.VectorType(ir.IntType(8), vector.width)
        stored = values[2] if array.dtype == types.float32 else builder.fptoui(values[2], stored_type)
        builder.store(stored, pointer, align=1)

    return types.none(array, types.intp, vector), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(width.literal_value)
    return lanes(width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def argmax(_: Any, vector: Any) -> Any:
    """The first lane that holds the largest value."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        best = _call(builder, "vector.reduce.fmax", _FLOAT, values[0])
        is_best = builder.fcmp_unordered(
            ">=", values[0], _broadcast(context, builder, best, types.float32, vector.width)
        )
        lane = builder.cttz(builder.bitcast(is_best, ir.IntType(vector.width)), cgutils.false_bit)
        return builder.zext(lane, ir.IntType(64))

    return types.int64(vector), generate


def _unary(build: Callable[[Any, Any], Any], *, reduces: bool = False) -> Any:
    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        return (types.float32 if reduces else vector)(vector), lambda _, builder, __, values: build(builder, values[0])

    return operation


def _binary(build: Callable[[Any, Any, Any], Any], *functions: Any) -> None:
    def result_type(left: Any, right: Any) -> Lanes | None:
        return next((operand for operand in (left, right) if isinstance(operand, Lanes)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = signature.return_type.width
        return build(builder, *(_broadcast(context, builder, *pair, width) for pair in zip(values, signature.args)))

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *operands)(generate)


def maximum(left: Vector, right: Vector) -> Vector:
    """The larger value in each lane."""
    raise TypeError("only kernels can call this")


def minimum(left: Vector, right: Vector) -> Vector:
    """The smaller value in each lane."""
    raise TypeError("only kernels can call this")


_binary(lambda ops, a, b: ops.fadd(a, b, flags=["contract"]), operator.add, operator.iadd)
_binary(lambda ops, a, b: ops.fsub(a, b, flags=["contract"]), operator.sub, operator.isub)
_binary(lambda ops, a, b: ops.fmul(a, b, flags=["contract"]), operator.mul, operator.imul)
_binary(lambda ops, a, b: ops.fdiv(a, b), operator.truediv)
_binary(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, b), a, b), maximum)
_binary(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b), minimum)

sqrt = _unary(lambda ops, a: _call(ops, "sqrt", a.type, a))
floor = _unary(lambda ops, a: _call(ops, "floor", a.type, a))
absolute = _unary(lambda ops, a: _call(ops, "fabs", a.type, a))
sign = _unary(lambda ops, a: _call(ops, "copysign", a.type, a.type([1.0] * a.type.count), a))
total = _unary(lambda ops, a: _call(ops, "vector.reduce.fadd", _FLOAT, _FLOAT(0), a), reduces=True)
largest = _unary(lambda ops, a: _call(ops, "vector.reduce.fmax", _FLOAT, a), reduces=True)
_from_bits = _unary(lambda ops, a: ops.bitcast(ops.fptosi(a, ir.VectorType(_INT, a.type.count)), a.type))
_to_bits = _unary(lambda ops, a: ops.sitofp(ops.bitcast(a, ir.VectorType(_INT, a.type.count)), a.type))

_LN2 = 0.6931471805599453
_EXPONENT_UNIT = float(1 << 23)


@inlined
def exp(x: Vector) -> Vector:
    """e**x to five digits. Arguments below -60 count as -60, so that products stay clear of slow subnormals."""
    x = maximum(x, -60.0)
    power = floor(x * (1 / _LN2) + 0.5)
    rest = x - power * _LN2
    series = 1.0 + rest * (1.0 + rest * (1 / 2 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120)))))
    return series * _from_bits((power + 127.0) * _EXPONENT_UNIT)


@inlined
def log(x: Vector) -> Vector:
    """The natural logarithm of positive numbers, to within 1e-4."""
    power = floor(_to_bits(x) * (1 / _EXPONENT_UNIT) - 126.5)
    mantissa = x * _from_bits((127.0 - power) * _EXPONENT_UNIT)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return power * _LN2 + ratio * (2.0 + square * (2 / 3 + square * (2 / 5)))
