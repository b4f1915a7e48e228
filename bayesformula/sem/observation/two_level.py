"""Normal rows at two levels: a response is its part within its cluster plus its part between.

The table holds both parts as variables, with no link between the levels, so its implied covariance
has a block for each. Adding the parts gives the responses' moments.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import UnsupportedError, check_array_size
from bayesformula.posterior.model import Values, count_draws
from bayesformula.sem.data.levels import memberships
from bayesformula.sem.data.sample import Clusters, Sample
from bayesformula.sem.implied.algebra import Matrix
from bayesformula.sem.implied.moments import Moments
from bayesformula.sem.implied.network import Implied
from bayesformula.sem.implied.statistics import residuals_of
from bayesformula.sem.linear_algebra import lower_roots
from bayesformula.sem.minor.base import Hyper
from bayesformula.sem.observation.clustered import Rotation
from bayesformula.sem.observation.nesting import Classes, Nesting, invert_part
from bayesformula.sem.observation.normal import LOG_TWO_PI, PIECE_CELLS, NormalRows
from bayesformula.sem.structure.structure import Structure


class TwoLevelRows(NormalRows):
    """One group of rows, complete or not, with a mean structure.

    Attributes
    ----------
    is_shared
        The responses that are named at level 2 alone.
    """

    are_independent = False

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        table = self.table
        self._is_between = np.array([name in table.between for name in table.variables])
        self._to_between = table.summing * self._is_between[: table.width]
        self._to_within = table.summing - self._to_between
        self.is_shared = ~self._to_within.any(axis=1)

    def parts(self, covariance: Matrix, coefficients: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """The responses' covariances within and between clusters, and their means' coefficients."""
        within, between = (to @ covariance @ to.T for to in (self._to_within, self._to_between))
        return within, between, self.table.summing @ coefficients

    def drawn_parts(self, moments: Moments) -> tuple[Floats, Floats, Floats]:
        return self.parts(moments.implied, moments.coefficients[:, : self.table.width])

    def rows_of(self, sample: Sample) -> tuple[Floats, Booleans, Integers]:
        """Each row's regressors and responses, which of those it has, and its cluster."""
        table, values = self.table, sample.groups[0].rows
        responses = values[:, table.response_places]
        rows = np.column_stack([np.ones(len(values)), values[:, table.width :], responses])
        codes = sample.clusters.codes if sample.clusters else np.arange(len(values))
        return np.nan_to_num(rows), ~np.isnan(responses), codes

    def add_to(self, group: int, implied: Implied, hyper: Hyper) -> None:
        from bayesformula.engine.nested import add_nested

        tape, (rows, seen, codes) = implied.covariance.tape, self.rows_of(self.fitted)
        within, between, coefficients = self.parts(implied.covariance, implied.coefficients)
        has_gaps = np.isin(codes, codes[~seen.all(axis=1)])
        if not has_gaps.all():
            self._add_complete(within, between, coefficients, rows[~has_gaps], codes[~has_gaps])
        if has_gaps.any():
            order = np.flatnonzero(has_gaps)[np.argsort(codes[has_gaps], kind="stable")]
            residuals = residuals_of(self.table, rows[order], coefficients).mT
            layout = seen[order], np.unique(codes[order], return_counts=True)[1], self.is_shared
            add_nested(tape, within.slots, between.slots, residuals.slots, *layout)
        tape.add_constant(-self._count_values(seen, codes) * LOG_TWO_PI / 2)

    def _count_values(self, seen: Booleans, codes: Integers) -> int:
        firsts = np.unique(codes, return_index=True)[1]
        return int(seen[:, ~self.is_shared].sum() + seen[firsts][:, self.is_shared].sum())

    def _add_complete(
        self, within: Matrix, between: Matrix, coefficients: Matrix, rows: Floats, codes: Integers
    ) -> None:
        """Contrasts have the covariance W, and a mean of n rows, times sqrt(n), has W + n B."""
        from bayesformula.engine.covariance import add_normal
        from bayesformula.engine.kinship import add_related

        tape, own = within.tape, np.flatnonzero(~self.is_shared)
        rotation = Rotation(Clusters("", (), np.unique(codes, return_inverse=True)[1], None))
        reduced, sizes, counts = rotation.reduced(rows)
        if contrasts := len(rows) - len(rotation.sizes):
            residuals = residuals_of(self.table, reduced[sizes == 0], coefficients)[own]
            block, scatter = within[np.ix_(own, own)], residuals @ residuals.mT
            add_normal(tape, block.slots, scatter.slots, tape.constant(contrasts))
        # W is singular if a response is shared, and W + B is not.
        means = residuals_of(self.table, reduced[sizes > 0], coefficients).slots
        covariances = (within + between).slots, between.slots
        add_related(tape, *covariances, means, sizes[sizes > 0] - 1, counts[sizes > 0])
        tape.add_constant(self.is_shared.sum() * np.log(rotation.sizes).sum() / 2)

    @cached_property
    def cells(self) -> tuple[sparse.csr_array, Floats, Booleans]:
        """The fitted rows with one mean for each cluster's pattern: members, rows and gaps."""
        rows, seen, codes = self.rows_of(self.fitted)
        cells = Classes(np.column_stack([codes, seen]))
        counts = np.bincount(cells.codes)
        members = sparse.csr_array(memberships(cells.keys[:, 0]) * counts)
        return members, memberships(cells.codes) @ rows / counts[:, None], cells.keys[:, 1:] > 0

    def log_lik(
        self, values: Values, sample: Sample | None = None, *, left_out: bool = False
    ) -> Iterator[Floats]:
        """A row's is given its cluster's level-2 variables and its other fitted rows.

        A new row has no such rows, unless it is ``left_out`` of the fit.
        """
        rows, seen, codes = self.rows_of(sample or self.fitted)
        members, cell_rows, cell_seen = self.cells
        if sample is not None:
            # Each new row makes a cluster of its own, with copies of the fitted rows that it joins.
            joined = np.full(len(rows), -1)
            if left_out and sample.clusters and self.fitted.clusters:
                labels = pd.Index(self.fitted.clusters.labels)
                joined = labels.get_indexer(pd.Index(sample.clusters.labels))[codes]
            copies = members[joined] * (joined >= 0)[:, None]
            members = sparse.hstack([copies, sparse.eye_array(len(rows))], format="csr")
            members.eliminate_zeros()
            cell_rows, cell_seen = np.vstack([cell_rows, rows]), np.vstack([cell_seen, seen])
            codes = np.arange(len(rows))
        step = max(1, PIECE_CELLS // count_draws(values))
        for own in (slice(first, first + step) for first in range(0, len(rows), step)):
            clusters, places = np.unique(codes[own], return_inverse=True)
            used = np.unique(members[clusters].indices)
            nesting = Nesting(members[clusters][:, used], cell_seen[used], self.is_shared)
            yield self._given_the_rest(
                values, nesting, cell_rows[used], rows[own], seen[own], places
            )

    def _given_the_rest(
        self,
        values: Values,
        nesting: Nesting,
        cell_rows: Floats,
        rows: Floats,
        seen: Booleans,
        codes: Integers,
    ) -> Floats:
        """With precision K given the effect, whose posterior covariance is V, a row's precision
        given the rest of its cluster is ``K - K V K``.
        """
        alike = Classes(np.column_stack([nesting.kinds.codes[codes], seen & ~self.is_shared]))
        kinds, masks, width, parts = alike.keys[:, 0], alike.keys[:, 1:] > 0, seen.shape[1], []
        size = width * (len(rows) + len(cell_rows) + width * (len(kinds) + len(nesting.counts.T)))
        for moments in self.structure.in_pieces(values, cells=size):
            within, between, coefficients = self.drawn_parts(moments)
            effects = nesting.effects(
                within, between, residuals_of(self.table, cell_rows, coefficients).mT
            )
            gaps = residuals_of(self.table, rows, coefficients).mT - effects.means[:, codes]
            own = invert_part(within[:, None], masks)[0]
            spreads, log_dets = invert_part(own - own @ effects.covariances[:, kinds] @ own, masks)
            squares = np.einsum("dni,dni->dn", gaps, alike.times(own @ spreads @ own, gaps))
            constants = log_dets - masks.sum(axis=1) * LOG_TWO_PI
            parts.append((constants[:, alike.codes] - squares) / 2)
        return np.vstack(parts)

    def log_lik_by_value(self, values: Values) -> Floats:
        raise UnsupportedError("A two-level model has no log-likelihood for a single value.")

    def expected(self, values: Values, sample: Sample) -> Floats:
        return super().expected(values, sample) @ self.table.summing.T

    def simulate(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        return super().simulate(values, sample, rng) @ self.table.summing.T

    def _noise(self, moments: Moments, sample: Sample, rng: np.random.Generator) -> Floats:
        return self._deviations(moments.implied, sample, rng)

    def _deviations(self, covariance: Floats, sample: Sample, rng: np.random.Generator) -> Floats:
        """Draws of the table's first variables. Rows of no known cluster each have their own."""
        noise = rng.standard_normal((len(covariance), sample.nobs, covariance.shape[1]))
        if sample.clusters:
            is_between = self._is_between[: covariance.shape[1]]
            noise = np.where(is_between, noise[:, sample.clusters.codes], noise)
        return noise @ lower_roots(covariance).mT

    def score_moments(self, values: Values, sample: Sample) -> tuple[Floats, Floats]:
        total = squares = np.zeros((sample.nobs, len(self.table.latent)))
        origin = np.zeros(0)
        for means, errors in self._scores(values, sample, np.random.default_rng(0)):
            origin = origin if origin.size else means[0]
            total = total + (means - origin).sum(axis=0) / count_draws(values)
            squares = squares + ((means - origin) ** 2 + errors**2).sum(0) / count_draws(values)
        return origin + total, np.sqrt(np.maximum(squares - total**2, 0))

    def score_draws(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        cells = count_draws(values) * sample.nobs * len(self.table.latent)
        check_array_size(cells, "The factor scores", "Ask for fewer draws or rows.")
        return np.vstack([means + errors for means, errors in self._scores(values, sample, rng)])

    def _scores(
        self, values: Values, sample: Sample, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats]]:
        """The factors' means given each whole cluster, and draws of their errors.

        Those are the errors of the same estimates on simulated rows (Matheron's rule).
        """
        table, (rows, seen, codes) = self.table, self.rows_of(sample)
        nesting = Nesting(memberships(codes), seen, self.is_shared)
        factors = slice(len(table.observed), None)

        def estimates(moments: Moments, residuals: Floats) -> Floats:
            within, between, _ = self.drawn_parts(moments)
            effects = nesting.effects(within, between, residuals)
            links = moments.conditional_covariance[:, : table.width, factors]
            own = nesting.pulls(within, effects, residuals, codes) @ (self._to_within @ links)
            return own + (effects.slopes @ (self._to_between @ links))[:, codes]

        size = len(table.variables) * (sample.nobs + len(nesting.counts) * table.width)
        for moments in self.structure.in_pieces(values, cells=size):
            residuals = residuals_of(table, rows, self.drawn_parts(moments)[2]).mT
            means = rows[:, : table.n_regressors] @ moments.coefficients[:, factors].mT
            drawn = self._deviations(moments.conditional_covariance, sample, rng)
            simulated = estimates(moments, drawn[:, :, : table.width] @ table.summing.T)
            yield means + estimates(moments, residuals), drawn[:, :, factors] - simulated

    def add_to_pymc(self, groups: Sequence[Implied], hyper: Hyper) -> None:
        """Add ``y``, rows by responses."""
        import pymc as pm
        import pytensor.tensor as pt

        table, (rows, seen, codes) = self.table, self.rows_of(self.fitted)
        nesting = Nesting(memberships(codes), seen, self.is_shared)
        regressors, firsts = rows[:, : table.n_regressors], np.unique(codes, return_index=True)[1]
        width, count = len(self.is_shared), len(firsts)

        def draw(covariance: Matrix, coefficients: Matrix) -> Matrix:
            noise = pm.Normal.dist(size=(len(rows), table.width))
            noise = pt.where(self._is_between[: table.width], noise[codes], noise)
            # A variance that is fixed at zero makes the covariance singular.
            sds = pt.sqrt(pt.diag(covariance))
            root = pt.linalg.cholesky(covariance + pt.diag(1e-9 * sds**2 + pt.eq(sds, 0))) * (
                sds > 0
            )
            return (regressors @ coefficients.T + noise @ root.T) @ table.summing.T

        def log_density(y: Matrix, covariance: Matrix, coefficients: Matrix) -> Matrix:
            within, between, coefficients = self.parts(covariance, coefficients)
            residuals = pt.where(seen, y, 0) - regressors @ coefficients.T
            patterns, kinds = nesting.patterns, nesting.kinds.codes
            precisions, of_rows = invert_part(within, patterns.keys, pt.linalg)
            summed = pt.tensordot(nesting.counts, precisions, 1)
            errors, of_errors = invert_part(summed, nesting.measured, pt.linalg)
            weights, of_means = invert_part(between + errors, nesting.informed, pt.linalg)
            pulls = pt.matvec(precisions[patterns.codes], residuals)
            totals = pt.zeros((count, width))[codes].inc(pulls)
            estimates = pt.matvec(errors[kinds], totals) + residuals[firsts] * self.is_shared
            deviance = (pulls * residuals).sum() + of_rows[patterns.codes].sum()
            deviance += (estimates * (pt.matvec(weights[kinds], estimates) - totals)).sum()
            deviance += (of_errors + of_means)[kinds].sum()
            return -(deviance + self._count_values(seen, codes) * LOG_TWO_PI) / 2

        self._add_response([groups[0].covariance, groups[0].coefficients], draw, log_density)
