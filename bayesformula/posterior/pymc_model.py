"""The same posterior, or the prior of a prior-only fit, as a plain PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesformula.posterior.export import variable_name
from bayesformula.posterior.joint_prior import JointPrior, Lkj, pairs_of
from bayesformula.posterior.result import Result
from bayesformula.priors.parameters import CorrelationBlock
from bayesformula.priors.resolved import Prior


def to_pymc(result: Result) -> Any:
    """Each parameter is a variable of its own name.

    Where its prior is on another scale than the one reported, the variable is ``name[scale]``
    and the model may add the reported value as a deterministic.
    """
    model = result.model
    joint = JointPrior.of(model, result.priors)
    # A draw meets every constraint, which PyMC's own starting values need not.
    start = result.draws.theta[0]
    names = [_name(result, k) for k in range(len(start))]
    theta: dict[int, Any] = {}
    with pm.Model() as built:
        for k, prior in joint.independent.items():
            theta[k] = _variable(names[k], prior, start[k])
        lkjs = {lkj.block: lkj for lkj in joint.lkjs}
        for number, block in enumerate(joint.matrices):
            lkj, name = lkjs.get(block), f"correlations_{number}"
            pairs = {k: pair for k, pair in pairs_of(block).items() if k not in theta}
            widths = {k: joint.priors[k].upper - joint.priors[k].lower for k in pairs}
            if lkj and not lkj.own and set(widths.values()) == {2}:
                factor = pm.LKJCorr(name, n=block.size, eta=lkj.eta)
                for k, (row, column) in pairs.items():
                    theta[k] = pm.Deterministic(names[k], factor[row] @ factor[column])
                continue
            for k in pairs:
                ends = joint.priors[k].lower, joint.priors[k].upper
                theta[k] = pm.Uniform(names[k], *ends, initval=start[k])
            pm.Potential(
                name, _matrix_density(block, lkj, theta) + np.log([*widths.values()]).sum()
            )
        for number, order in enumerate(joint.orders):
            rising = pt.all(pt.diff(pt.stack([theta[k] for k in order.members])) > 0)
            pm.Potential(f"order_{number}", pt.switch(rising, 0.0, -np.inf))
        model.add_to_pymc(
            joint.priors, [theta[k] for k in range(len(start))], observed=not result.prior_only
        )
    return built


def _name(result: Result, position: int) -> str:
    name, draws = result.model.parameters[position].name, result.draws
    stated = draws.theta[:, position]
    same = np.array_equal(draws.scalars.get(name, stated), stated)
    return variable_name(name if same else f"{name}[{result.priors[position].scale}]")


def _matrix_density(block: CorrelationBlock, lkj: Lkj | None, theta: dict[int, Any]) -> Any:
    """Zero unless positive definite, and the LKJ's factor where pairs have a prior of their own."""
    matrix = pt.eye(block.size)
    for k, (row, column) in pairs_of(block).items():
        matrix = matrix[[row, column], [column, row]].set(theta[k])
    log_det = 2 * pt.log(pt.diag(pt.linalg.cholesky(matrix))).sum()
    density = 0.0
    if lkj:
        marginal = _distribution(lkj.marginal)
        traded = sum(pm.logp(marginal, theta[k], warn_rvs=False) for k in lkj.own)
        density = (lkj.eta - 1) * log_det - lkj.log_normaliser - traded
    return pt.switch(pt.isnan(log_det), -np.inf, density)


def _variable(name: str, prior: Prior, start: float) -> Any:
    if prior.is_constant:
        return pm.Deterministic(name, pt.as_tensor(prior.arguments[0], dtype="float64"))
    ends = [end if np.isfinite(end) else None for end in (prior.lower, prior.upper)]
    transform = None if ends == [None, None] else pm.distributions.transforms.Interval(*ends)
    variable = pm.modelcontext(None).register_rv(
        _distribution(prior), name, default_transform=transform, initval=start
    )
    # The transform imposes the bounds, so truncation only changes the normalising constant.
    if prior.log_mass:
        pm.Potential(f"{name}_truncation", pt.as_tensor(-prior.log_mass, dtype="float64"))
    return variable


def _distribution(prior: Prior) -> Any:
    arguments = [np.float64(argument) for argument in prior.arguments]
    if (prior.shift, prior.stretch) == (0, 1):
        return prior.distribution.pymc(*arguments)
    return pm.CustomDist.dist(
        dist=lambda size: prior.shift + prior.stretch * prior.distribution.pymc(*arguments)
    )
