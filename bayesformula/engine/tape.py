"""A log density put together from compiled stages, so that a new model compiles nothing."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from bayesformula.arrays import Floats, Integers
from bayesformula.engine import linear
from bayesformula.engine.kernel import Kernel
from bayesformula.engine.loop import Loop
from bayesformula.engine.pointwise import Expression, Role
from bayesformula.engine.program import Program, Stage


@dataclass(frozen=True, slots=True, eq=False)
class Slots:
    """Places in a tape's workspace. Indexing, as of an array, costs nothing.

    ``slots[3]`` is a single value that an elementwise stage shares between all its elements.
    """

    places: Integers

    def __len__(self) -> int:
        return self.places.size

    def __getitem__(self, index: Any) -> "Slots":
        return Slots(np.asarray(self.places[index]))

    def reshape(self, *shape: int) -> "Slots":
        return Slots(self.places.reshape(shape))

    def replaced(self, index: Any, other: "Slots") -> "Slots":
        """These slots, with ``other`` standing at ``index``."""
        places = self.places.copy()
        places[index] = other.places
        return Slots(places)

    @staticmethod
    def join(parts: Iterable["Slots"]) -> "Slots":
        return Slots(np.concatenate([np.zeros(0, np.int64), *(p.places.ravel() for p in parts)]))


class Tape:
    """Records stages in order. Running it backwards gives the gradient.

    Examples
    --------
    >>> tape = Tape(2)
    >>> total = tape.linear(np.array([[1.0, 2.0]]), tape.inputs, offset=10)
    >>> tape.program(keep=total).values(np.array([[3.0, 4.0]]))
    array([[21.]])
    """

    def __init__(self, n_inputs: int) -> None:
        self.inputs = Slots(np.arange(n_inputs))
        self._size = n_inputs
        self._stages: list[Stage] = []
        self._constant = 0.0
        self._recorded: dict[object, Any] = {}

    def add_constant(self, value: float) -> None:
        """Add a number to the log density."""
        self._constant += float(value)

    def constant(self, values: ArrayLike) -> Slots:
        """Slots that hold fixed values."""
        fixed, nothing = np.asarray(values, float).ravel(), np.zeros(0, np.int64)
        return self.call(linear.sparse_product, nothing, (), fixed, outputs=len(fixed))

    def linear(self, matrix: Any, x: Slots, offset: ArrayLike = 0.0) -> Slots:
        """``offset + matrix @ x``. The matrix is SciPy sparse, or dense and best column-major."""
        n_rows, n_columns = matrix.shape
        assert n_columns == len(x), (matrix.shape, len(x))
        shift = np.broadcast_to(np.asarray(offset, float), n_rows)
        if isinstance(matrix, np.ndarray):
            columns = np.asarray(matrix, float).T
            return self.call(linear.dense_product, x, columns, shift, outputs=n_rows)
        cells = matrix.tocoo()
        packed = linear.packed(cells.row, x.places.ravel()[cells.col], cells.data.astype(float))
        return self.call(linear.sparse_product, *packed, shift, outputs=n_rows)

    def rescale(self, x: Slots, factor: ArrayLike, offset: ArrayLike = 0.0) -> Slots:
        """``offset + factor * x``, element by element."""
        weights, shift = (np.broadcast_to(np.asarray(v, float), len(x)) for v in (factor, offset))
        packed = linear.packed(np.arange(len(x)), x.places.ravel(), weights)
        return self.call(linear.sparse_product, *packed, shift, outputs=len(x))

    def map(self, expression: Expression, *operands: Slots | ArrayLike) -> Slots:
        """Apply an expression to each element. Operands are slots, or data that broadcasts."""
        return self._pointwise(expression, operands, summed=False)

    def add(self, expression: Expression, *operands: Slots | ArrayLike) -> None:
        """Add an expression's sum over the elements to the log density."""
        self._pointwise(expression, operands, summed=True)

    def call(
        self, kernel: Kernel, *arguments: Slots | ArrayLike, outputs: int = 0, cells: int = 0
    ) -> Slots:
        """Run a hand-written stage. Integer and float data stay apart, as the kernel reads them.

        ``cells`` adds to ``Program.cells``, for a stage that costs far more than reading its data.
        """
        results = self._record(kernel.address, arguments, outputs)
        self._stages[-1] = self._stages[-1]._replace(cells=cells)
        return results

    def once[T](self, owner: object, read: Slots, record: Callable[[], T]) -> T:
        """What ``record`` gives, whose stages are shared by calls that ``read`` the same slots."""
        if (key := (owner, read.places.tobytes())) not in self._recorded:
            self._recorded[key] = record()
        return self._recorded[key]

    def add_in_pieces(self, records: Iterable[Callable[["Tape"], None]]) -> None:
        """Add terms whose slots nothing else reads, and which can therefore share them.

        Each piece runs forward and backward while its values are still in the processor's cache.
        """
        first = self._size
        for record in records:
            own = copy.copy(self)
            own._size, own._stages, own._recorded = first, [], dict(self._recorded)
            record(own)
            assert all(stage.piece is None for stage in own._stages), "Pieces cannot nest."
            used = range(first, own._size)
            stages = [Stage(linear.clear.address, (), used, len(used)), *own._stages]
            self._stages += [stage._replace(piece=len(self._stages)) for stage in stages]
            self._size, self._constant = max(self._size, own._size), own._constant

    def together(self, slots: Slots) -> Slots:
        """The same values in consecutive places, which each stage that reads them would copy to."""
        run = self._run(slots)
        return Slots(np.arange(run.start, run.stop))

    def through(self, change: Callable[["Tape", Slots], Slots]) -> "Tape":
        """A copy in new inputs, from which ``change`` makes the old. Every slot stays valid."""
        tape = copy.copy(self)
        tape.inputs = Slots(self._size + np.arange(len(self.inputs)))
        tape._size, tape._stages = self._size + len(self.inputs), []
        places = _native(change(tape, tape.inputs).places)
        tape._stages += [Stage(linear.gather.address, (places,), self._run(self.inputs))]
        tape._stages += self._stages
        return tape

    def whitened(self, centre: Floats, root: Floats, spread: Floats) -> "Tape":
        """A copy in new inputs z, with the old ones at ``centre + A z``.

        A is ``root`` for the leading inputs, and diagonal with ``spread`` for the rest. Its
        Jacobian is added, so the density's integral is unchanged.
        """

        def change(tape: Tape, z: Slots) -> Slots:
            tape.add_constant(np.linalg.slogdet(root)[1] + np.log(spread).sum())
            matrix = coo_array(root) if is_sparse(root) else root
            leading = tape.linear(matrix, z[: len(root)], centre[: len(root)])
            return Slots.join([leading, tape.rescale(z[len(root) :], spread, centre[len(root) :])])

        return self.through(change)

    def program(self, keep: Slots | None = None) -> Program:
        """The finished density. ``keep`` names the values to report at each point."""
        kept = Slots.join([] if keep is None else [keep]).places
        return Program(self._run(self.inputs), self._size, self._stages, self._constant, kept)

    def _pointwise(
        self, expression: Expression, operands: tuple[Slots | ArrayLike, ...], *, summed: bool
    ) -> Slots:
        roles = tuple(_role(operand) for operand in operands)
        shapes = [o.places.shape if isinstance(o, Slots) else np.shape(o) for o in operands]
        shape = np.broadcast_shapes(*shapes)
        size = int(np.prod(shape))
        loop = Loop.of(expression, roles, summed)
        data = loop.prepare([o for o in operands if not isinstance(o, Slots)], shape)
        slots = [
            Slots(np.broadcast_to(operand.places, shape)) if role is Role.VARYING else operand
            for operand, role in zip(operands, roles, strict=True)
            if isinstance(operand, Slots)
        ]
        results = self._record(loop.address, (data, *slots), 0 if summed else size)
        return results if summed else results.reshape(*shape)

    def _record(self, address: int, arguments: Iterable[Slots | ArrayLike], outputs: int) -> Slots:
        entries = [self._run(a) if isinstance(a, Slots) else _native(a) for a in arguments]
        results = range(self._size, self._size + outputs)
        self._size += outputs
        self._stages.append(Stage(address, tuple(entries), results))
        return Slots(np.arange(results.start, results.stop))

    def _run(self, slots: Slots) -> range:
        """Consecutive places that hold these slots, copying them together if need be."""
        places = slots.places.ravel()
        if len(places) > 1 and (places[1:] != places[:-1] + 1).any():
            places = self.call(linear.gather, places, outputs=len(places)).places
        return range(places[0], places[-1] + 1) if len(places) else range(0)


def is_sparse(matrix: Floats) -> bool:
    """Whether a product is quicker if it skips the zeros."""
    return bool(np.count_nonzero(matrix) < matrix.size / 20)


def evaluate(stages: Callable[..., Slots], *arrays: Floats) -> Floats:
    """Run ``stages(tape, *slots)`` natively on each row of some arrays of draws."""
    edges = np.cumsum([0, *(array.shape[1] for array in arrays)])
    tape = Tape(int(edges[-1]))
    results = stages(tape, *(tape.inputs[a:b] for a, b in pairwise(edges)))
    return tape.program(keep=results).values(np.hstack(arrays))


def _role(operand: Slots | ArrayLike) -> Role:
    if not isinstance(operand, Slots):
        return Role.DATA
    return Role.VARYING if operand.places.ndim else Role.SHARED


def _native(data: ArrayLike) -> np.ndarray[Any, Any]:
    array = np.asarray(data)
    return np.ascontiguousarray(array, np.int64 if array.dtype.kind in "biu" else np.float64)
