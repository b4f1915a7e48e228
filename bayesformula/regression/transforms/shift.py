"""Decorrelating the shift of a shifted lognormal from its other parameters.

A new ``ndt`` changes the mean and the spread of ``log(y - ndt)``, and so every coefficient and
SD, along a curve. They are sampled as they would be at one fixed ``ndt``, and then carried over.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import qr
from scipy.special import logit

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.distributions.links import IDENTITY, Link
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.priors.resolved import Prior
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.events import row_weights
from bayesformula.regression.pilot.approximation import Approximation
from bayesformula.regression.structure import Free, Predictor, Structure
from bayesformula.regression.transforms.rescaling import is_unbounded, stretchable


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Shift:
    """Follows the mean and spread of ``log(y - ndt)`` through two ``marks``, typical values of y.

    It does so in one row for each of ``ndt``'s coefficients, such as a row of each condition.

    Attributes
    ----------
    ndt, link
        Its position in theta, or its coefficients', and the scale that it has there.
    rows, centre
        From those to its value on that scale in each row, and the values at which nothing changes.
    ceilings
        What those values must stay below, where no prior's bound sees to it.
    stretched, level
        The positions that grow with the spread, and how much of each row's mean each takes.
    log_scales, log_level
        The same for the coefficients of a formula for log sigma, which take the log spread.
    """

    ndt: Integers
    link: Link
    rows: Floats
    centre: Floats
    ceilings: Floats | None
    marks: Floats
    stretched: Integers
    level: Floats
    log_scales: Integers
    log_level: Floats

    @classmethod
    def of(cls, structure: Structure, priors: Sequence[Prior], pilot: Approximation) -> Self | None:
        """None unless the family has a shift that is free to move."""
        definition, y = structure.family.definition, structure.response.y
        shifts = [structure.dpars[d.name] for d in definition.dpars if d.upper == "min_Y"]
        match (
            shifts if definition.on_log_scale and structure.family.link.name == "identity" else []
        ):
            case [Free(position)]:
                ndt, link, design = np.array([position]), IDENTITY, np.ones((len(y), 1))
            case [Predictor(link=link, offset=None) as formula] if link.name == "log":
                ndt, design = positions(formula), centred(formula)
            case _:
                return None
        if all(priors[k].is_constant for k in ndt) or np.linalg.matrix_rank(design) < len(ndt):
            return None
        # Pivoting picks rows that lie far apart, so that the others lie between them.
        rows = design[qr(design.T, mode="r", pivoting=True)[1][: len(ndt)]]
        blends, centre = design @ np.linalg.inv(rows), rows @ pilot.theta[ndt]
        gaps = y - link.inverse(blends @ centre)
        logs, known = np.log(gaps[gaps > 0]), blends[gaps > 0]
        if len(logs) <= len(ndt) or not np.ptp(logs):
            return None
        means = np.linalg.lstsq(known, logs)[0]
        spread = np.std(logs - known @ means) or logs.std()
        marks = link.inverse(centre) + np.exp(means + spread * np.array([[-1], [1]]))

        # A coefficient known more from its prior than from the data does not vary with ndt.
        is_loose = pilot.prior_precision * pilot.spread**2 < 0.5
        movable = is_loose & np.array([is_unbounded(prior) for prior in priors])
        places, level = _nearest(structure.predictors["mu"], movable, blends)
        scales = [c.sd for c in structure.group_columns if c.dpar == "mu"]
        log_scales, log_level = np.zeros(0, np.int64), np.zeros((0, len(ndt)))
        match structure.dpars.get("sigma"):
            case Free(position):
                scales.append(position)
            case Predictor() as sigma if sigma.link.name == "log":
                log_scales, log_level = _nearest(sigma, movable, blends)
        scales = [k for k in scales if stretchable(priors[k])]
        return cls(
            ndt=ndt,
            link=link,
            rows=rows,
            centre=centre,
            ceilings=_ceilings(structure, priors, ndt, design, rows),
            marks=marks,
            stretched=np.array([*places, *scales], np.int64),
            level=np.vstack([level, np.zeros((len(scales), len(ndt)))]),
            log_scales=log_scales,
            log_level=log_level,
        )

    def apply(self, tape: Tape, theta: Slots) -> Slots:
        """Carry theta over to its own ``ndt``, adding the log Jacobian."""
        if self.ceilings is not None:
            theta = self._below_ceilings(tape, theta, self.ceilings)
        logs, (low, high), count = self._logs(tape, theta), np.log(self._gaps), len(self.ndt)
        spreads = np.kron([-1.0, 1.0], np.diag(1 / (high - low)))
        spread = spreads.mean(axis=0)
        stretch = spread[None] @ logs
        (len(self.stretched) * np.log(stretch)).add_to_density()
        means = np.kron([0.5, 0.5], np.eye(count)) - np.outer((low + high) / 2, spread)
        moved = Traced(tape, theta[self.stretched]) * stretch + (self.level @ means) @ logs
        scales = Traced(tape, theta[self.log_scales]) + self.log_level @ np.log(spreads @ logs)
        return theta.replaced(self.stretched, moved.slots).replaced(self.log_scales, scales.slots)

    def straightened(self, tape: Tape, theta: Slots) -> Slots:
        """Theta with ``ndt`` on a scale in which the mean of ``log(y - ndt)`` is linear."""
        growth = 1.0 if self.link is IDENTITY else np.exp(self.centre)
        slopes = -1 / np.sum(growth / self._gaps, axis=0)
        offset = self.centre - slopes * np.log(self._gaps).sum(axis=0)
        back = np.linalg.inv(self.rows)
        matrix = back @ np.kron([1.0, 1.0], np.diag(slopes))
        return theta.replaced(self.ndt, (matrix @ self._logs(tape, theta) + back @ offset).slots)

    def _below_ceilings(self, tape: Tape, theta: Slots, ceilings: Floats) -> Slots:
        """Sample each row's ``ndt`` as the logit of its share of the way to its ceiling.

        The data fix the rows' differences in ``ndt``, which makes a funnel of their logarithms.
        """
        shares = np.exp(self.centre) / ceilings
        # Value and slope are unchanged at the centre, so the pilot's findings still hold there.
        slopes = 1 / (1 - shares)
        offset = logit(shares) - slopes * self.centre
        logits = (slopes[:, None] * self.rows) @ Traced(tape, theta[self.ndt]) + offset
        (np.log(slopes) - np.logaddexp(0, logits)).add_to_density()
        logs = np.log(ceilings) - np.logaddexp(0, -logits)
        return theta.replaced(self.ndt, (np.linalg.inv(self.rows) @ logs).slots)

    @property
    def _gaps(self) -> Floats:
        return self.marks - self.link.inverse(self.centre)

    def _logs(self, tape: Tape, theta: Slots) -> Any:
        """The log of each row's gap to its lower mark, and then to its upper."""
        ndt = self.link.inverse(self.rows @ Traced(tape, theta[self.ndt]))
        gaps, margins = self.marks - ndt, self._gaps[0] / 20
        # Squareplus keeps a gap positive, so that the change of variable holds for every ndt.
        logs = np.log((gaps + np.sqrt(gaps**2 + margins**2)) / 2)
        return Traced(tape, logs.slots.reshape(-1))


def _nearest(predictor: Predictor, movable: Booleans, targets: Floats) -> tuple[Integers, Floats]:
    """A predictor's movable coefficients, and the values that bring it nearest each target."""
    places = positions(predictor)
    free = movable[places]
    return places[free], np.linalg.lstsq(centred(predictor)[:, free], targets)[0]


def _ceilings(
    structure: Structure, priors: Sequence[Prior], ndt: Integers, design: Floats, rows: Floats
) -> Floats | None:
    """The least response among the data's rows that are like each of ``rows``, if it bounds ndt."""
    response = structure.response
    shifts = [dpar.name for dpar in structure.family.definition.dpars if dpar.upper == "min_Y"]
    has_effects = any(c.dpar in shifts for c in structure.group_columns)
    if (
        has_effects
        or response.censoring is not None
        or not all(is_unbounded(priors[k]) for k in ndt)
    ):
        return None
    y = np.where(row_weights(response) > 0, response.y, np.inf)
    ceilings = np.array([y[(design == row).all(axis=1)].min() for row in rows])
    return ceilings if np.isfinite(ceilings).all() else None
