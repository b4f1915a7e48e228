"""Pieces that several likelihoods put on a tape."""

from collections.abc import Mapping
from math import log, pi

from bayesformula.arrays import Integers
from bayesformula.distributions.deferred import Tensor
from bayesformula.distributions.links import Link
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import add_dot
from bayesformula.regression.structure import Fixed, Free, Predictor, Structure


def add_standard_normal(tape: Tape, z: Slots) -> None:
    add_dot(tape, -0.5, z, z)
    tape.add_constant(-len(z) * log(2 * pi) / 2)


def parameter_in(
    tape: Tape,
    structure: Structure,
    name: str,
    theta: Slots,
    predictors: Mapping[str, Slots],
    rows: Integers,
) -> Slots:
    """A distributional parameter on its own scale: one value for all the rows, or one for each."""
    match structure.dpars[name]:
        case Free(position):
            return theta[[position]]
        case Fixed(value):
            return tape.constant(value)
        case predictor:
            assert isinstance(predictor, Predictor)
            eta, link = predictors[name][rows], predictor.link
    return eta if link.name == "identity" else tape.map(Expression(_inverse, link), eta)


def _inverse(link: Link, eta: Tensor) -> Tensor:
    return link.inverse(eta)
