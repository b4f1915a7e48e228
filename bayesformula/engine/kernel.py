"""Hand-written native stages, and how they reach their arguments.

A kernel is a Numba function ``(backward, work, table) -> float``. ``Tape.call`` lists its
arguments in ``table``, with its outputs last::

    @Kernel
    def scaled(backward: int, work: Pointer, table: Pointer) -> float:
        x, dx = variable(work, table, 0)
        factor = floats(table, 1)
        y, dy = variable(work, table, 2)
        for i in range(len(x)):
            if backward:
                dx[i] += factor[i] * dy[i]
            else:
                y[i] = factor[i] * x[i]
        return 0.0

    y = tape.call(scaled, x, factor, outputs=len(x))

The forward pass returns what the stage adds to the log density; minus infinity ends the
evaluation. The backward pass *adds* to its inputs' adjoints. A stage whose outputs nothing reads
may add them in the forward pass instead and return at once when ``backward``.

Outputs start as garbage and adjoints as zero. Spare outputs, and their adjoints, serve as scratch
space that lasts from one pass to the other. Data is shared by the chains: never write to it.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from bayesformula.engine import cache

type Pointer = Any

DOUBLES = types.CPointer(types.float64)
LONGS = types.CPointer(types.int64)
STAGE = types.float64(types.int64, DOUBLES, LONGS)


def helper[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from kernels, and only from them."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **cache.OPTIONS)(function)


class Kernel:
    """A function that is compiled, or read from the cache, when its address is first needed."""

    def __init__(self, function: Any, signature: Any = STAGE) -> None:
        self._function = function
        self._signature = signature

    @cached_property
    def address(self) -> int:
        function = self._function
        identity = f"{function.__module__}.{function.__name__}"
        return cache.address(identity, _sources(function), self._signature, lambda: function)


def _sources(function: FunctionType) -> set[Path]:
    """The files of a function and of the helpers that it calls, however indirectly."""
    seen, waiting = set(), [function]
    while waiting:
        seen.add(current := waiting.pop())
        for name in current.__code__.co_names:
            called = getattr(current.__globals__.get(name), "__wrapped__", None)
            if inspect.isfunction(called) and called not in seen:
                waiting.append(called)
    return {Path(__file__), *(Path(inspect.getfile(each)) for each in seen)}


# What follows is written as intrinsics because each ordinary helper costs a compile of its own.


def _entry(builder: Any, table: Any, position: Any) -> tuple[Any, Any]:
    first = builder.add(builder.shl(position, position.type(1)), position.type(1))
    second = builder.add(first, position.type(1))
    return builder.load(builder.gep(table, [first])), builder.load(builder.gep(table, [second]))


def _vector(context: Any, builder: Any, kind: Any, data: Any, length: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    width = length.type(8)
    populate_array(array, data=data, shape=[length], strides=[width], itemsize=width, meminfo=None)
    return array._getvalue()


def _data_reader(element: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, length = _entry(builder, *arguments)
        data = builder.inttoptr(address, context.get_data_type(element).as_pointer())
        return _vector(context, builder, signature.return_type, data, length)

    return element[::1](LONGS, types.int64), codegen


@intrinsic
def floats(typing_context: Any, table: Any, position: Any) -> Any:
    """The argument at ``position``, a float array, flattened in C order."""
    return _data_reader(types.float64)


@intrinsic
def integers(typing_context: Any, table: Any, position: Any) -> Any:
    """The argument at ``position``, an integer or boolean array, flattened in C order."""
    return _data_reader(types.int64)


@intrinsic
def variable(typing_context: Any, work: Any, table: Any, position: Any) -> Any:
    """The values and adjoints of the slots at ``position``."""
    kind = types.float64[::1]

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        work, table, position = arguments
        start, length = _entry(builder, table, position)
        values = builder.gep(work, [start])
        adjoints = builder.gep(values, [builder.load(table)])
        pair = [_vector(context, builder, kind, data, length) for data in (values, adjoints)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(kind, 2)(DOUBLES, LONGS, types.int64), codegen


def caller(signature: Any) -> Any:
    """An intrinsic ``(address, (arguments...))`` that calls a C function.

    A pointer may be given as an integer address.
    """

    def call(typing_context: Any, address: Any, given: Any) -> Any:
        def codegen(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            wanted = [context.get_value_type(kind) for kind in signature.args]
            values = [builder.extract_value(arguments[1], i) for i in range(len(wanted))]
            passed = [
                value if value.type == kind else builder.inttoptr(value, kind)
                for value, kind in zip(values, wanted, strict=True)
            ]
            function = ir.FunctionType(context.get_value_type(signature.return_type), wanted)
            return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), passed)

        return signature.return_type(types.int64, given), codegen

    return intrinsic(call)
