"""Stages for arithmetic on whole vectors, from which per-level linear algebra is assembled."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.engine.elementary import log
from bayesformula.engine.kernel import Kernel, Pointer, floats, integers, variable
from bayesformula.engine.tape import Slots, Tape

type Term = tuple[float, Slots, Slots]
"""A number, times a vector, times either a vector or one value that every element shares."""


def sum_of_products(tape: Tape, terms: Iterable[Term], constant: float = 0.0) -> Slots:
    """``constant`` plus the terms, element by element."""
    weights, vectors, others = zip(*terms, strict=True)
    operands = [slots for pair in zip(vectors, others, strict=True) for slots in pair]
    numbers = np.array([*weights, constant], float)
    return tape.call(_sum_of_products, numbers, *operands, outputs=len(vectors[0]))


def product(tape: Tape, vector: Slots, other: Slots) -> Slots:
    """A vector times either a vector or one value."""
    return sum_of_products(tape, [(1.0, vector, other)])


def inverse_root(tape: Tape, x: Slots, log_weight: ArrayLike = 0.0) -> Slots:
    """``1 / sqrt(x)``, whose logarithm times ``log_weight`` is added to the log density."""
    weights = np.broadcast_to(np.asarray(log_weight, float), len(x))
    return tape.call(_inverse_root, x, weights, outputs=len(x))


def powers(tape: Tape, x: Slots, centre: Floats, exponents: Floats, is_log: Booleans) -> Slots:
    """``(x / centre) ** exponents``, where ``is_log`` marks values held as logarithms."""
    return tape.call(_powers, x, centre, exponents, is_log, outputs=len(x))


def add_dot(tape: Tape, weight: float, first: Slots, second: Slots) -> None:
    """Add a multiple of an inner product to the log density."""
    tape.call(_dot, first, second, float(weight))


def largest(tape: Tape, x: Slots, blur: float) -> Slots:
    """``blur * log(sum(exp(x / blur)))``, which is the greatest element if ``blur`` is zero."""
    return tape.call(_largest, x, float(blur), outputs=1)


def plus_indexed(tape: Tape, base: Slots, x: Slots, index: Integers, weights: Floats) -> Slots:
    """``base + (weights * x[index]).sum(axis=0)``."""
    return tape.call(_plus_indexed, base, x, index, weights, outputs=len(base))


@Kernel
def _sum_of_products(backward: int, work: Pointer, table: Pointer) -> float:
    numbers = floats(table, 0)
    n_terms = len(numbers) - 1
    y, dy = variable(work, table, 1 + 2 * n_terms)
    if not backward:
        constant = numbers[n_terms]
        for i in range(len(y)):
            y[i] = constant
    for k in range(n_terms):
        weight = numbers[k]
        a, da = variable(work, table, 1 + 2 * k)
        b, db = variable(work, table, 2 + 2 * k)
        if len(b) == 1:
            factor = weight * b[0]
            if backward:
                total = 0.0
                for i in range(len(y)):
                    total += a[i] * dy[i]
                    da[i] += factor * dy[i]
                db[0] += weight * total
            else:
                for i in range(len(y)):
                    y[i] += factor * a[i]
        elif backward:
            # In one loop, a square's two adjoints would overlap and stop vectorisation.
            for i in range(len(y)):
                da[i] += weight * b[i] * dy[i]
            for i in range(len(y)):
                db[i] += weight * a[i] * dy[i]
        else:
            for i in range(len(y)):
                y[i] += weight * a[i] * b[i]
    return 0.0


@Kernel
def _inverse_root(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    weights = floats(table, 1)
    y, dy = variable(work, table, 2)
    total = 0.0
    if backward:
        for i in range(len(y)):
            dx[i] -= 0.5 * y[i] * y[i] * (y[i] * dy[i] + weights[i])
    else:
        for i in range(len(y)):
            y[i] = 1 / math.sqrt(x[i])
            total -= 0.5 * weights[i] * log(x[i])
    return total


@Kernel
def _powers(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    centre, exponents, is_log = floats(table, 1), floats(table, 2), integers(table, 3)
    y, dy = variable(work, table, 4)
    for i in range(len(y)):
        if backward:
            dx[i] += dy[i] * y[i] * exponents[i] / (1.0 if is_log[i] else x[i])
        elif is_log[i]:
            y[i] = math.exp(exponents[i] * (x[i] - centre[i]))
        else:
            y[i] = (x[i] / centre[i]) ** exponents[i]
    return 0.0


@Kernel
def _dot(backward: int, work: Pointer, table: Pointer) -> float:
    a, da = variable(work, table, 0)
    b, db = variable(work, table, 1)
    weight, total = floats(table, 2)[0], 0.0
    if not backward:
        for i in range(len(a)):
            total += a[i] * b[i]
            da[i] += weight * b[i]
        for i in range(len(a)):
            db[i] += weight * a[i]
    return weight * total


@Kernel
def _largest(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    y, dy = variable(work, table, 2)
    blur, top = floats(table, 1)[0], 0
    for i in range(len(x)):
        if x[i] > x[top]:
            top = i
    if backward and blur:
        for i in range(len(x)):
            dx[i] += dy[0] * math.exp((x[i] - y[0]) / blur)
    elif backward:
        dx[top] += dy[0]
    elif blur:
        total = 0.0
        for i in range(len(x)):
            total += math.exp((x[i] - x[top]) / blur)
        y[0] = x[top] + blur * math.log(total)
    else:
        y[0] = x[top]
    return 0.0


@Kernel
def _plus_indexed(backward: int, work: Pointer, table: Pointer) -> float:
    base, dbase = variable(work, table, 0)
    x, dx = variable(work, table, 1)
    index, weights = integers(table, 2), floats(table, 3)
    y, dy = variable(work, table, 4)
    rows = range(np.uint64(len(y)))
    if backward:
        for i in rows:
            dbase[i] += dy[i]
    else:
        for i in rows:
            y[i] = base[i]
    for start in range(0, len(index), len(y)):
        first = np.uint64(start)
        if backward:
            for i in rows:
                dx[np.uint64(index[first + i])] += weights[first + i] * dy[i]
        else:
            for i in rows:
                y[i] += weights[first + i] * x[np.uint64(index[first + i])]
    return 0.0


KERNELS = (_sum_of_products, _inverse_root, _powers, _dot)
