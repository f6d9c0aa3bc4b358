"""The types that primitives add to Numba, and the decorator that defines a primitive."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from chanford.kernels.target import LANES

# For annotations. These values exist only inside compiled code.
Pointer = Any  # p[k] reads or writes an element, and p + k moves by k elements
Vector = Any  # LANES float64 values, with the arithmetic and comparisons of a float
Number = Any  # a float or a Vector
Tile = Any  # a tuple of Vectors, which LLVM keeps in registers
Builder = Any
Value = Any  # an LLVM value, or a list of them for a tuple

I32, I64, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
VECTOR = ir.VectorType(DOUBLE, LANES)


class VectorType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


class PointerType(types.CPointer):
    def __init__(self, element: Any) -> None:
        super().__init__(element)
        self.name = f"Pointer({element})"


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(kind.element, LANES))


register_model(PointerType)(models.PointerModel)
vector, mask = VectorType(DOUBLE), VectorType(ir.IntType(1))
floats, integers = PointerType(types.float64), PointerType(types.int64)
_ANY_OPERANDS = [(types.VarArg(types.Any),)]


def tile_of(count: Any) -> Any:
    return types.UniTuple(vector, count.literal_value)


def primitive(
    result: Any, operator: Any = None, operands: Any = _ANY_OPERANDS
) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Turn `emit(builder, *values)` into a function that kernels call, or an `operator` on `operands`.

    `result` is its Numba type, or a function from the arguments' types to that type (None if they
    do not fit). Tuples arrive as lists, and arrays as pointers to their data. A parameter annotated
    `int` or `str` must be a constant.
    """

    def define(emit: Callable[..., Value]) -> Callable[..., Any]:
        hints = list(emit.__annotations__.values())[1:]

        def generic(_: Any, arguments: Any, keywords: Any) -> Any:
            kind = result if isinstance(result, types.Type) else result(*arguments)
            return None if kind is None else kind(*arguments)

        def lower(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
            def unpack(hint: Any, kind: Any, value: Value) -> Value:
                if hint in (int, str):
                    return kind.literal_value
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                return cgutils.unpack_tuple(builder, value) if isinstance(kind, types.BaseTuple) else value

            value = emit(builder, *map(unpack, hints, signature.args, values))
            if isinstance(value, list):
                return cgutils.pack_array(builder, value)
            return context.get_dummy_value() if signature.return_type == types.void else value

        key = operator or emit
        members = {"key": key, "generic": generic, "prefer_literal": int in hints or str in hints}
        infer_global(key, types.Function(type(emit.__name__, (AbstractTemplate,), members)))
        for pattern in operands:
            lower_builtin(key, *pattern)(lower)
        return emit

    return define


def call(builder: Builder, name: str, result: Any, *arguments: Value) -> Value:
    """Call an LLVM intrinsic or a function of the C library."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Builder, a: Value, b: Value, lanes: list[int]) -> Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))
