"""How the table's rows combine into one prior over all the parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import betaln

from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import PriorError
from bayesformula.posterior.model import Model
from bayesformula.priors.parameters import CorrelationBlock, OrderedBlock
from bayesformula.priors.resolved import Prior


@dataclass(frozen=True, slots=True)
class Lkj:
    """An LKJ prior on a block, in which some pairs may have a prior of their own.

    Pairs that form no cycle are independent under an LKJ, so each can trade its marginal for its
    own prior and follow it exactly. Another pair's distribution changes only if a chain of such
    pairs joins its two variables.

    Attributes
    ----------
    marginal
        The LKJ's prior for any one pair.
    own
        Positions in theta of the pairs with their own prior.
    """

    block: CorrelationBlock
    eta: float
    marginal: Prior
    own: tuple[int, ...]

    @property
    def log_normaliser(self) -> float:
        """The log of the integral of det(R) ** (eta - 1), from the partial correlations' betas."""
        size = self.block.size
        shapes = self.eta + (size - 2 - np.arange(size - 1)) / 2
        each = (2 * shapes - 1) * math.log(2) + betaln(shapes, shapes)
        return float(np.arange(size - 1, 0, -1) @ each)


@dataclass(frozen=True, slots=True, kw_only=True)
class JointPrior:
    """Independent priors and LKJ blocks, restricted to where every constraint holds.

    Attributes
    ----------
    priors
        As the table resolves them, which is how the model reads them.
    independent
        By position, the priors that are factors of the joint density, constants included.
    matrices
        The blocks that must be positive definite.
    """

    model: Model
    priors: tuple[Prior, ...]
    independent: dict[int, Prior] = field(default_factory=dict)
    lkjs: list[Lkj] = field(default_factory=list)
    matrices: list[CorrelationBlock] = field(default_factory=list)
    orders: list[OrderedBlock] = field(default_factory=list)

    @classmethod
    def of(cls, model: Model, priors: Sequence[Prior]) -> Self:
        joint = cls(model=model, priors=tuple(priors))
        sizes: dict[int, int] = {}
        covered: set[int] = set()
        for block in model.blocks:
            if isinstance(block, OrderedBlock):
                _require_room(block, model, priors)
                joint.orders.append(block)
                continue
            sizes |= dict.fromkeys(block.members, block.size)
            if block.size > 2 and all(priors[k].scale == "cor" for k in block.members):
                joint.matrices.append(block)
                if lkj := _lkj(block, priors):
                    joint.lkjs.append(lkj)
                    covered |= set(block.members) - set(lkj.own)
        for k, prior in enumerate(priors):
            if k not in covered:
                joint.independent[k] = prior.marginal(sizes.get(k, 2)) if prior.is_lkj else prior
        return joint

    @property
    def lower(self) -> Floats:
        return np.array([prior.lower for prior in self.priors], float)

    @property
    def upper(self) -> Floats:
        return np.array([prior.upper for prior in self.priors], float)

    def alike(self) -> list[tuple[Prior, list[int]]]:
        """The independent priors, each with all the positions that share its distribution."""
        groups: dict[object, tuple[Prior, list[int]]] = {}
        for k, prior in self.independent.items():
            groups.setdefault(density_key(prior), (prior, []))[1].append(k)
        return list(groups.values())

    def is_exchangeable(self, block: OrderedBlock) -> bool:
        return len({density_key(self.priors[k]) for k in block.members}) == 1

    def log_factors(self, theta: Floats) -> dict[int, Floats]:
        """By position, each factor of the log density at each draw, up to a constant.

        An LKJ is one factor, listed under the first of its pairs.
        """
        factors = {k: prior.logpdf(theta[:, k]) for k, prior in self.independent.items()}
        for lkj in self.lkjs:
            log_det = np.linalg.slogdet(correlation_matrices(theta, lkj.block)).logabsdet
            traded = sum(lkj.marginal.logpdf(theta[:, k]) for k in lkj.own)
            first = next(k for k in lkj.block.members if k not in lkj.own)
            factors[first] = (lkj.eta - 1) * log_det - traded
        return factors

    def holds(self, theta: Floats) -> Booleans:
        """Which draws meet every constraint."""
        met = np.isfinite(theta).all(axis=1)
        for lkj in self.lkjs:
            for k in set(lkj.block.members) - set(lkj.own):
                met &= (theta[:, k] >= self.priors[k].lower) & (theta[:, k] <= self.priors[k].upper)
        for order in self.orders:
            met &= (np.diff(theta[:, order.members]) > 0).all(axis=1)
        by_construction = [lkj.block for lkj in self.lkjs]
        for block in self.matrices:
            if block not in by_construction:
                met[met] = np.linalg.eigvalsh(correlation_matrices(theta[met], block))[:, 0] > 0
        if met.any():
            met[met] = self.model.admissible(self.priors, theta[met])
        return met


def correlation_matrices(theta: Floats, block: CorrelationBlock) -> Floats:
    """The block's matrix in each draw."""
    matrices = np.tile(np.eye(block.size), (len(theta), 1, 1))
    rows, columns = np.tril_indices(block.size, -1)
    matrices[:, rows, columns] = matrices[:, columns, rows] = theta[:, block.members]
    return matrices


def pairs_of(block: CorrelationBlock) -> dict[int, tuple[int, int]]:
    """Each member's row and column."""
    rows, columns = np.tril_indices(block.size, -1)
    return {k: (int(i), int(j)) for k, i, j in zip(block.members, rows, columns, strict=True)}


def density_key(prior: Prior) -> object:
    """Equal for two priors that say the same, whichever rows they came from."""
    support = prior.lower, prior.upper, prior.stretch, prior.scale
    return prior.distribution.name, prior.arguments, *support


def _require_room(block: OrderedBlock, model: Model, priors: Sequence[Prior]) -> None:
    """Refuse bounds and constants under which the members cannot increase."""
    highest, names = block.members[0], {k: model.parameters[k].name for k in block.members}
    for k in block.members[1:]:
        if priors[k].upper <= priors[highest].lower:
            raise PriorError(
                f"The priors leave no room for ordered thresholds: {names[k]} must lie above "
                f"{names[highest]}, but is at most {priors[k].upper:g} while that is at least "
                f"{priors[highest].lower:g}. Give each its own constant or bounds, with coef=."
            )
        if priors[k].lower >= priors[highest].lower:
            highest = k


def _lkj(block: CorrelationBlock, priors: Sequence[Prior]) -> Lkj | None:
    """The block's joint LKJ, or None where its priors must be taken pair by pair."""
    shared = [priors[k] for k in block.members if priors[k].is_lkj]
    if len({prior.arguments for prior in shared}) != 1:
        return None
    own = tuple(k for k in block.members if not priors[k].is_lkj)
    pairs, component = pairs_of(block), np.arange(block.size)
    for k in own:
        first, second = component[list(pairs[k])]
        if first == second:
            return None
        component[component == second] = first
    whole = replace(shared[0], lower=-1.0, upper=1.0)
    return Lkj(block, shared[0].arguments[0], whole.marginal(block.size), own)
