"""A normal response on predictors with measurement error, with their true values integrated out.

If a row has errors of its own, and its mean is ``m + a @ z`` in their standard normal variates,
then it is normal about ``m`` with the variance ``sigma**2 + a @ a``.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.engine.vectors import add_dot, inverse_root, product, sum_of_products
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.measured import MeasuredLikelihood
from bayesformula.regression.likelihood.normal import NormalResponse
from bayesformula.regression.likelihood.plain import add_measurements
from bayesformula.regression.products import Products
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.measured import Measured


class MeasuredNormalLikelihood(Likelihood):
    """The errors are drawn afterwards, given the response."""

    tuning = Tuning(warmup=300, target_accept=0.85)

    @staticmethod
    def suits(structure: Structure) -> bool:
        if structure.groups or structure.curve or not (normal := NormalResponse.of(structure)):
            return False
        products = normal.predictor.products.values()
        return (
            structure.response.weights is None
            and all(isinstance(term, Products) for term in structure.terms.values())
            and {each.group for each in structure.measurements} == {""}
            and all(sum(isinstance(u, Measured) for u in p.unknowns) < 2 for p in products)
        )

    def __init__(self, structure: Structure, priors: Sequence[Prior]) -> None:
        normal = NormalResponse.of(structure)
        assert normal
        self._structure, self._normal, self.cases = structure, normal, structure.rows
        self._names = [effect.name for effect in structure.effects]
        self._start = replace(
            MeasuredLikelihood(structure, priors).start(), variate_noise=np.zeros(0)
        )

    def start(self) -> Start:
        return self._start

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        left, _, _, reciprocal = self._parts(tape, theta)
        add_dot(tape, -0.5, scores := product(tape, left, reciprocal), scores)
        tape.add_constant(self._normal.constant - np.log(self._normal.weights).sum() / 2)
        add_measurements(tape, self._structure, theta)

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        """Matheron's rule: prior draws, moved by the regression on what they leave of each row."""

        def stages(tape: Tape, theta: Slots, z: Slots, noise: Slots) -> Slots:
            left, slopes, sd, reciprocal = self._parts(tape, theta)
            z, one = z.reshape(len(slopes), -1), tape.constant(1.0)
            drawn = [(-1.0, slope, z[k]) for k, slope in enumerate(slopes)]
            left = sum_of_products(tape, [(1.0, left, one), (-1.0, noise, sd), *drawn])
            pull = product(tape, product(tape, left, reciprocal), reciprocal)
            return Slots.join(
                sum_of_products(tape, [(1.0, z[k], one), (1.0, slope, pull)])
                for k, slope in enumerate(slopes)
            )

        rows, count = self._structure.rows, len(self._names)
        z, noise = (rng.standard_normal((len(theta), n * rows)) for n in (count, 1))
        drawn = np.hsplit(evaluate(stages, theta, z, noise), count)
        return dict(zip(self._names, drawn, strict=True))

    def _parts(self, tape: Tape, theta: Slots) -> tuple[Slots, list[Slots], Slots, Slots]:
        """``y - m``, ``a``, the SD given z, and one over the whole SD, whose log it adds."""
        structure, normal, one = self._structure, self._normal, tape.constant(1.0)
        zeros, ones = (tape.constant(np.full(structure.rows, value)) for value in (0.0, 1.0))

        def mean(raised: str | None) -> Slots:
            z = {name: ones if name == raised else zeros for name in self._names}
            return structure.linear_predictor(TapeOps(tape), "mu", theta, dict(z.items()))

        base = mean(None)
        slopes = [
            sum_of_products(tape, [(1.0, mean(name), one), (-1.0, base, one)])
            for name in self._names
        ]
        sigma = one if normal.sigma is None else theta[[normal.sigma]]
        sd = product(tape, tape.constant(normal.weights**-0.5), sigma)
        variance = sum_of_products(tape, [(1.0, each, each) for each in (sd, *slopes)])
        left = tape.rescale(base, -1.0, normal.y_with_offset)
        return left, slopes, sd, inverse_root(tape, variance, log_weight=1.0)
