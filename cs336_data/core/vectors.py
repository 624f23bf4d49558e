"""Short runs of float32 that a kernel holds in registers, and adds or multiplies all at once.

numba only vectorises loops over memory, which for a small matrix product is a third as fast. Each lane is rounded as a
single number would be, so every CPU gives the same bits. From Python, a vector is a numpy array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_item_pointer
from numba.extending import models, overload, register_model

from cs336_data.core.kernels import OPTIONS, Floats

intrinsic: Any = extending.intrinsic  # Its functions are called without their first argument.
_INLINED: dict[str, Any] = {"jit_options": {"forceinline": True, **OPTIONS}, "strict": False}


def load(table: Floats, row: Any, column: int, lanes: int) -> Floats:
    """`lanes` must be a constant."""
    return table[row, column : column + lanes].copy()


def store(table: Floats, row: int, column: int, vector: Floats) -> None:
    table[row, column : column + len(vector)] = vector


def larger(left: Any, right: Any) -> Floats:
    return np.maximum(left, right)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def _address(context: Any, builder: Any, kinds: Any, values: Any, vector: _Vector) -> Any:
    """Of `table[row, column]`, which are the first three arguments."""
    indexes = [context.cast(builder, values[place], kinds[place], types.intp) for place in (1, 2)]
    item = get_item_pointer(
        context, builder, kinds[0], context.make_array(kinds[0])(context, builder, values[0]), indexes
    )
    return builder.bitcast(item, context.get_value_type(vector).as_pointer())


def _is_table(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


@intrinsic(prefer_literal=True)
def _load(_typing: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values, signature.return_type), align=4)

    if _is_table(table) and isinstance(lanes, types.IntegerLiteral):
        return _Vector(lanes.literal_value)(table, row, column, lanes), generate
    return None


@intrinsic
def _store(_typing: Any, table: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature.args, values, vector), align=4)
        return context.get_dummy_value()

    return (types.none(table, row, column, vector), generate) if _is_table(table) else None


@overload(load, prefer_literal=True, **_INLINED)
def _compiled_load(table: Any, row: Any, column: Any, lanes: Any) -> Any:
    return lambda table, row, column, lanes: _load(table, row, column, lanes)


@overload(store, **_INLINED)
def _compiled_store(table: Any, row: Any, column: Any, vector: Any) -> Any:
    return lambda table, row, column, vector: _store(table, row, column, vector)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    """A number stands for a vector full of it."""
    if kind == vector:
        return value
    number, zeros = context.cast(builder, value, kind, types.float32), ir.VectorType(ir.IntType(32), vector.lanes)
    first = builder.insert_element(context.get_constant_null(vector), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(zeros, None))


def _define(function: Callable[[Any, Any], Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Compile a function of two vectors as one instruction."""

    @intrinsic
    def operation(_typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _Vector) else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            sides = (_spread(context, builder, *side, vector) for side in zip(values, signature.args, strict=True))
            return instruction(builder, *sides)

        return vector(left, right), generate

    @overload(function, **_INLINED)
    def for_vectors(left: Any, right: Any) -> Any:
        if isinstance(left, _Vector) or isinstance(right, _Vector):
            return lambda left, right: operation(left, right)
        return None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(larger, lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
