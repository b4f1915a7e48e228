"""Coordinates in which a polytope fills the whole of real space."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine import bounds
from bayesformula.engine.tape import Slots, Tape
from bayesformula.inference.hypothesis.normal import Normal
from bayesformula.inference.hypothesis.polytope import Polytope, Rows, independent, pivots, solve
from bayesformula.inference.proposal import Proposal, typical
from bayesformula.inference.target import Target

_LEAST_STARTS = 2000


def confined(
    whole: Target, points: Floats, region: Polytope, support: Rows, rng: np.random.Generator
) -> tuple[Target, Floats]:
    """The density within a polytope in theta, and points that roughly follow it.

    Its integral is the whole's times the equalities' density and the inequalities' probability.

    Parameters
    ----------
    points
        Draws from the whole, in its coordinates.
    """
    support = support[support.matrix[:, region.columns].any(axis=1)]
    positions = np.flatnonzero(region.columns | support.columns)
    plain = replace(whole, natural=frozenset(positions.tolist()))
    places = np.searchsorted(plain.coordinates.free, positions)
    bounded = Polytope(region.zero, region.positive + support).over(positions)

    points = plain.points(*whole.unknowns(points))
    points = points[typical(points[:, places])]
    points = points[np.arange(max(len(points), _LEAST_STARTS)) % len(points)]
    own = Proposal.matching(points[:, places])
    inside = Normal(own.mean, own.root).inside(bounded, len(points), rng)
    # The other coordinates follow by regression, as they would under a normal distribution.
    points = points[: len(inside)]
    before, after = own.whiten(points[:, places]), own.whiten(inside)
    design = np.column_stack([before, np.ones(len(before))])
    points = points + (after - before) @ np.linalg.lstsq(design, points)[0][:-1]
    points[:, places] = inside

    chart = _Chart.of(bounded, places, len(plain.coordinates), inside)
    target = replace(plain, chart=chart.add, lost=len(region.zero))
    starts = chart.invert(points)
    return target, starts[np.isfinite(target.program.gradient(starts)[0])]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Chart:
    """The coordinates at ``places`` are ``back(slacks)``, and the ``others`` are left alone.

    The slacks are the values of ``forth``: independent inequalities, each kept between zero
    and ``upper``, completed by some of the coordinates. The ``walls`` are the inequalities that
    depend on these, outside which the density is set to zero.
    """

    places: Integers
    others: Integers
    forth: Rows
    back: Rows
    walls: Rows
    lower: Floats
    upper: Floats
    log_jacobian: float

    @classmethod
    def of(cls, region: Polytope, places: Integers, size: int, inside: Floats) -> Self:
        solution = solve(region.zero)
        assert solution is not None
        centre, basis = solution
        rows = region.positive[region.positive.composed(centre, basis).matrix.any(axis=1)]
        # Rows that the points press against come first, so that walls are seldom met.
        if len(inside) > 1:
            slacks = rows(inside)
            rows = rows[np.argsort(slacks.mean(axis=0) / np.maximum(slacks.std(axis=0), 1e-300))]
        flat = rows.composed(centre, basis)
        chosen = independent(flat.matrix)
        unit, lengths = flat.normalised(), np.linalg.norm(flat.matrix, axis=1)
        opposed = np.isclose(unit.matrix[chosen] @ unit.matrix.T, -1.0, rtol=0, atol=1e-14)
        widths = np.where(opposed, unit.offset[chosen, None] + unit.offset, np.inf)
        upper = lengths[chosen] * widths.min(axis=1, initial=np.inf)

        spare = np.setdiff1d(np.arange(basis.shape[1]), pivots(flat.matrix[chosen]))
        free = np.setdiff1d(np.arange(len(places)), pivots(region.zero.matrix))
        completion = Rows(
            np.eye(len(places))[free[spare]], np.zeros(len(spare)), ("",) * len(spare)
        )
        forth = rows[chosen] + completion
        square = region.zero + forth
        inverse = np.linalg.inv(square.matrix)
        unbounded = np.full(len(spare), np.inf)
        return cls(
            places=places,
            others=np.setdiff1d(np.arange(size), places),
            forth=forth,
            back=Rows(
                inverse[:, len(region.zero) :], -inverse @ square.offset, ("",) * len(places)
            ),
            walls=rows[np.setdiff1d(np.flatnonzero(~opposed.any(axis=0)), chosen)],
            lower=np.concatenate([np.zeros(len(chosen)), -unbounded]),
            upper=np.concatenate([upper, unbounded]),
            log_jacobian=-float(np.linalg.slogdet(square.matrix)[1]),
        )

    def add(self, tape: Tape, inputs: Slots) -> Slots:
        count = len(self.forth)
        slacks = bounds.constrain(
            tape, inputs[:count], self.lower, self.upper, np.zeros(count, bool)
        )
        values = tape.linear(self.back.matrix, slacks, self.back.offset)
        tape.add_constant(self.log_jacobian)
        if len(self.walls):
            walls = tape.linear(self.walls.matrix, values, self.walls.offset)
            bounds.require_within(tape, walls, 0.0, np.inf)
        order = np.argsort(np.concatenate([self.places, self.others]))
        return Slots.join([values, inputs[count:]])[order]

    def invert(self, points: Floats) -> Floats:
        slacks = self.forth(points[:, self.places])
        free = bounds.unconstrain(slacks, self.lower, self.upper, np.zeros(len(self.forth), bool))
        return np.hstack([free, np.delete(points, self.places, axis=1)])
