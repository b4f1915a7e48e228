"""Rows in which some predictors are products with an endogenous variable.

No product acts on its own parts, so the Jacobian from residuals to variables does not depend on
them, and a row's density is the normal one with the products among the regressors. But they are
not known before the row is, so predictions form them in causal order.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.posterior.model import Values
from bayesformula.sem.data.sample import GroupSample, Sample
from bayesformula.sem.implied.algebra import InPytensor, Matrix
from bayesformula.sem.implied.moments import Moments
from bayesformula.sem.implied.network import Implied, Network
from bayesformula.sem.implied.polynomials import Polynomials, with_products
from bayesformula.sem.linear_algebra import lower_roots
from bayesformula.sem.observation.normal import NormalRows


class ProductRows(NormalRows):
    def expected(self, values: Values, sample: Sample) -> Floats:
        def means(moments: Moments, group: GroupSample) -> Floats:
            if not group.nobs:
                return np.zeros(self.table.width)
            return Polynomials.of(moments, group.rows).row_means(slice(self.table.width))

        return self._predicted(values, sample, means)

    def simulate(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        table = self.table
        given = [table.index[name] for name in table.given]

        def draw(moments: Moments, group: GroupSample) -> Floats:
            totals = moments.total_effects
            noise = rng.standard_normal((moments.draws, group.nobs, len(table.variables)))
            linear = moments.intercepts[:, None] + group.rows[:, given] @ totals[:, :, given].mT
            linear += noise @ lower_roots(moments.conditional_covariance).mT
            return with_products(table, linear, totals)[:, :, : table.width]

        return self._predicted(values, sample, draw)

    def add_networks_to_pymc(self, networks: Sequence[Network]) -> None:
        """As ``add_to_pymc``, which is not told the products' effects on their way."""
        table, width = self.table, self.table.width

        def draw(group: GroupSample, *moments: Matrix) -> Matrix:
            covariance, coefficients, totals = moments
            noise = self._pymc_noise(group, Implied(covariance[:width, :width], None, None), {})
            means = self._pymc_linear(group, coefficients)[:, : group.width]
            linear = means[:, :width].inc(noise)
            return with_products(table, linear, totals[: group.width])[:, :width]

        def log_density(y: Matrix, group: GroupSample, *moments: Matrix) -> Matrix:
            implied = Implied(moments[0][:width, :width], moments[1][:width], None)
            return self._pymc_density(y, group, implied, {})

        self._add_rows([self._pymc_moments(each) for each in networks], draw, log_density)

    def _pymc_moments(self, network: Network) -> list[Matrix]:
        """Those of ``Moments``: the conditional covariance, coefficients and total effects."""
        algebra = InPytensor()
        return [
            f(algebra) for f in (network.covariance, network.coefficients, network.total_effects)
        ]

    def _pymc_linear(self, group: GroupSample, coefficients: Matrix) -> Matrix:
        """The linear parts' means, as rows by variables."""
        table = self.table
        rows = group.rows[:, table.width :] * np.isin(table.exogenous, table.given)
        if table.meanstructure:
            return np.column_stack([np.ones(group.nobs), rows]) @ coefficients.T
        means = np.pad(group.means, (0, len(table.latent)))
        return (rows - group.means[table.width :]) @ coefficients.T + means

    def _add_rows(
        self,
        inputs: Sequence[Sequence[Matrix]],
        draw: Callable[..., Matrix],
        log_density: Callable[..., Matrix],
    ) -> None:
        """Add ``y``, from functions of one group and its inputs."""
        groups, count = self.fitted.groups, len(inputs[0])

        def joined(compute: Callable[..., Matrix], flat: Sequence[Matrix]) -> Matrix:
            own = (flat[k : k + count] for k in range(0, len(flat), count))
            return self._in_order([compute(g, *each) for g, each in zip(groups, own, strict=True)])

        self._add_response(
            [each for own in inputs for each in own],
            lambda *flat: joined(draw, flat),
            lambda y, *flat: joined(lambda g, *own: log_density(y[g.places], g, *own), flat),
        )
