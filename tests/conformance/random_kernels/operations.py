"""Triton's operations on expressions, each with its meaning in NumPy."""

import operator

import numpy as np

from .model import Expression, Shape, held_as, is_float

OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_,
    "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift, "%": np.fmod,
    "//": lambda a, b: (a - np.fmod(a, b)) // b,
}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


def literal(value: int, dtype: str = "int32") -> Expression:
    """A Python number, which takes the type of the tile that it meets."""
    return Expression(f"{value}.0" if is_float(dtype) else str(value), (), dtype, lambda scope: value)


def full(shape: Shape, value: int, dtype: str) -> Expression:
    return Expression(f"tl.full({list(shape)}, {value}, tl.{dtype})", shape, dtype, lambda scope: value)


def arange(shape: Shape, axis: int) -> Expression:
    """The index along one axis, in a tile of that rank."""
    own = tuple(size if index == axis else 1 for index, size in enumerate(shape))
    slices = ", ".join(":" if index == axis else "None" for index in range(len(shape)))
    text = f"tl.arange(0, {shape[axis]})" + (f"[{slices}]" if len(shape) > 1 else "")
    return Expression(text, own, "int32", lambda scope: np.arange(shape[axis]).reshape(own))


def cast(x: Expression, dtype: str) -> Expression:
    if "float8" in x.dtype + dtype and "float16" not in (x.dtype, dtype) and x.dtype != dtype:
        x = cast(x, "float16")
    return x if x.dtype == dtype else Expression(f"{x}.to(tl.{dtype})", x.shape, dtype, x)


def binary(a: Expression, symbol: str, b: Expression | int) -> Expression:
    other = literal(b, a.dtype) if isinstance(b, int) else b
    function = OPERATORS.get(symbol) or COMPARISONS[symbol]
    return Expression(f"({a} {symbol} {other})", np.broadcast_shapes(a.shape, other.shape),
                      a.dtype if symbol in OPERATORS else "int1", lambda scope: function(a(scope), other(scope)))


def extremum(name: str, a: Expression, b: Expression) -> Expression:
    return Expression(f"tl.{name}({a}, {b}).to(tl.{a.dtype})", np.broadcast_shapes(a.shape, b.shape), a.dtype,
                      lambda scope: getattr(np, name)(a(scope), b(scope)))


def where(condition: Expression, a: Expression, b: Expression) -> Expression:
    return Expression(f"tl.where({condition}, {a}, {b})", np.broadcast_shapes(condition.shape, a.shape, b.shape),
                      a.dtype, lambda scope: np.where(condition(scope), a(scope), b(scope)))


def broadcast(x: Expression, shape: Shape) -> Expression:
    return x if x.shape == shape else Expression(f"tl.broadcast_to({x}, {list(shape)})", shape, x.dtype, x)


def reshape(x: Expression, shape: Shape) -> Expression:
    return Expression(f"tl.reshape({x}, {list(shape)})", shape, x.dtype, lambda scope: x(scope).reshape(shape))


def expand(x: Expression, axis: int) -> Expression:
    return Expression(f"tl.expand_dims({x}, {axis})", (*x.shape[:axis], 1, *x.shape[axis:]), x.dtype,
                      lambda scope: np.expand_dims(x(scope), axis))


def permute(x: Expression, order: list[int]) -> Expression:
    return Expression(f"tl.permute({x}, {order})", tuple(x.shape[axis] for axis in order), x.dtype,
                      lambda scope: x(scope).transpose(order))


def summable(values: np.ndarray, dtype: str, axis: int | None) -> np.ndarray:
    if is_float(dtype):
        held_as(np.abs(values).sum(axis), dtype)
    return values


def reduce(name: str, x: Expression, axis: int | None, keep: bool) -> Expression:
    function = np.bitwise_xor.reduce if name == "xor_sum" else getattr(np, name)
    dtype = "int32" if name.startswith("arg") else x.dtype

    def compute(scope):
        values = summable(x(scope), dtype, axis) if name == "sum" else x(scope)
        return function(values, axis=axis, keepdims=keep)

    return Expression(f"tl.{name}({x}, {axis}, keep_dims={keep}).to(tl.{dtype})",
                      np.zeros(x.shape).sum(axis, keepdims=keep).shape, dtype, compute)


def cumsum(x: Expression, axis: int, reverse: bool) -> Expression:
    def turned(values):
        return np.flip(values, axis) if reverse else values

    return Expression(f"tl.cumsum({x}, {axis}, reverse={reverse}).to(tl.{x.dtype})", x.shape, x.dtype,
                      lambda scope: turned(turned(summable(x(scope), x.dtype, axis)).cumsum(axis)))


def sort(x: Expression, descending: bool) -> Expression:
    return Expression(f"tl.sort({x}, descending={descending})", x.shape, x.dtype,
                      lambda scope: np.sort(x(scope))[..., ::-1 if descending else 1])


def flip(x: Expression, axis: int) -> Expression:
    return Expression(f"tl.flip({x}, {axis})", x.shape, x.dtype, lambda scope: np.flip(x(scope), axis))


def join(a: Expression, b: Expression) -> Expression:
    return Expression(f"tl.join({a}, {b})", (*a.shape, 2), a.dtype, lambda scope: np.stack([a(scope), b(scope)], -1))


def half_of(x: Expression, index: int) -> Expression:
    return Expression(f"tl.split({x})[{index}]", x.shape[:-1], x.dtype, lambda scope: x(scope)[..., index])


def gather(x: Expression, indices: Expression, axis: int) -> Expression:
    return Expression(f"tl.gather({x}, {indices}, {axis})", indices.shape, x.dtype,
                      lambda scope: np.take_along_axis(x(scope), indices(scope), axis))


def sum_type(dtype: str) -> str:
    return {"int8": "int32", "float64": "float64"}.get(dtype, "float32")


def dot(a: Expression, b: Expression, accumulator: Expression | None, precision: str) -> Expression:
    dtype = sum_type(a.dtype)

    def compute(scope):
        # TF32 has the precision of a half.
        lhs, rhs = (held_as(x(scope), "float16") for x in (a, b))
        start = accumulator(scope) if accumulator else 0
        held_as(np.abs(lhs) @ np.abs(rhs) + np.abs(np.float64(start)), "float32")
        return lhs @ rhs + start

    options = f', input_precision="{precision}"' if a.dtype == "float32" else f", out_dtype=tl.{dtype}"
    return Expression(f"tl.dot({a}, {b}, {accumulator}{options})", (*a.shape[:-1], b.shape[-1]), dtype, compute)
