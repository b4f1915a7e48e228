"""Several responses in plain PyMC."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesformula.distributions.deferred import Tensor
from bayesformula.errors import UnsupportedError
from bayesformula.posterior.model import Axes
from bayesformula.posterior.names import RESPONSE, variable_name
from bayesformula.posterior.pymc_variables import dimensions, variable
from bayesformula.regression.events import row_weights
from bayesformula.regression.multivariate.layout import Layout, Member
from bayesformula.regression.multivariate.residuals import patterns
from bayesformula.regression.pymc_model import Rows, add_group_effects, add_predictors
from bayesformula.regression.terms.imputed import Gaps, gaps_key


def add_to_pymc(
    layout: Layout,
    order: Sequence[Member],
    theta: Sequence[Tensor],
    axes: Mapping[str, Axes],
    *,
    observed: bool,
) -> None:
    """Correlated responses are one variable, ``y``. Otherwise each is its own, such as ``y_RT``.

    A missing response is a variable only if it predicts another.
    """
    groups, rows = add_group_effects(layout.groups, theta, axes), {}
    true: dict[str, Tensor] = {}
    for member in order:
        outcome, naming = member.outcome, member.naming
        columns = outcome.structure.group_columns
        effects: dict[Hashable, Tensor] = {c.key: groups[member.key(c)] for c in columns}
        for name, places in outcome.sources.items():
            if member.imputed[name] in true:
                effects[gaps_key(name)] = Gaps(places, true[member.imputed[name]])
        structure, own = outcome.weighted(~outcome.missing), [theta[k] for k in member.places]
        rows[member] = add_predictors(structure, own, axes, effects, naming.name)
        if member.has_true_values:
            if outcome.family.definition.likelihood is None:
                raise UnsupportedError(
                    f"PyMC has no distribution {outcome.family.name} for the unknown values of "
                    f"{outcome.reader.column}. Use the native backend."
                )
            name, distribution = member.unknown_name, rows[member].distribution(outcome.unknown)
            context, dims = pm.modelcontext(None), dimensions(axes[name])
            true[name] = context.register_rv(distribution, variable_name(name), dims=dims)
    if not observed or any(member.outcome.structure.response.is_absent for member in order):
        return
    if layout.rescor:
        _add_correlated(layout, theta, [rows[member] for member in layout.members])
        return
    for member in order:
        outcome, name = member.outcome, variable_name(member.naming.name(RESPONSE))
        dimension = "obs" if member.rows.all() else member.naming.name("obs")
        index = outcome.design.fitted.index
        if outcome.errors is None:
            rows[member].add({dimension: index}, name)
        else:
            seen, values = ~outcome.missing, true[member.unknown_name]
            y = outcome.structure.response.y[seen]
            pm.Normal(name, values[seen], outcome.errors[seen], observed=y)


def _add_correlated(layout: Layout, theta: Sequence[Tensor], rows: Sequence[Rows]) -> None:
    outcomes, size = [member.outcome for member in layout.members], len(rows)
    y = np.column_stack([each.structure.response.y for each in outcomes])
    seen = ~np.column_stack([each.missing for each in outcomes])
    weights = row_weights(outcomes[0].structure.response)
    mu, sigma = (
        pt.stack([each.values()[name] + pt.zeros(len(y)) for each in rows], axis=1)
        for name in ("mu", "sigma")
    )
    below = pt.zeros((size, size))[np.tril_indices(size, -1)].set([theta[k] for k in layout.rescor])

    def standard(matrix: Tensor, nu: Sequence[Tensor], count: int) -> Tensor:
        family = pm.MvStudentT if nu else pm.MvNormal
        centre, root = pt.zeros(matrix.shape[0]), pt.linalg.cholesky(matrix)
        return family.dist(*nu, mu=centre, chol=root, size=count)

    def draw(mu: Tensor, sigma: Tensor, matrix: Tensor, *nu: Tensor) -> Tensor:
        return mu + sigma * standard(matrix, nu, len(y))

    def log_density(y: Tensor, mu: Tensor, sigma: Tensor, matrix: Tensor, *nu: Tensor) -> Tensor:
        total, z = -(seen * pt.log(sigma)).sum(axis=1), (y - mu) / sigma
        for columns, own in patterns(seen):
            if columns:
                distribution = standard(matrix[np.ix_(columns, columns)], nu, len(own))
                density = pm.logp(distribution, z[np.ix_(own, columns)], warn_rvs=False)
                total = total[own].inc(density)
        return weights * total

    axes: Axes = {"obs": outcomes[0].design.fitted.index, "resp": [m.resp for m in layout.members]}
    nu = [] if layout.nu is None else [theta[layout.nu]]
    variable(
        RESPONSE,
        [mu, sigma, pt.eye(size) + below + below.T, *nu],
        draw=draw,
        log_density=log_density,
        joint_axes=2,
        observed=y,
        dims=dimensions(axes),
    )
