"""Independent normal rows, complete or not, or their covariance matrix."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from typing import Literal

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.errors import check_array_size
from bayesformula.posterior.model import Values, count_draws
from bayesformula.posterior.names import RESPONSE
from bayesformula.sem.data.sample import GroupSample, Sample, patterns_of
from bayesformula.sem.implied.algebra import Matrix
from bayesformula.sem.implied.moments import Moments, pieces
from bayesformula.sem.implied.network import Implied
from bayesformula.sem.implied.statistics import CrossProducts, residuals_of, with_regressors
from bayesformula.sem.linear_algebra import diagonal, lower_roots
from bayesformula.sem.minor.base import Hyper
from bayesformula.sem.observation import scores
from bayesformula.sem.observation.base import Observation
from bayesformula.sem.structure.new_data import axes_of
from bayesformula.sem.table.partable import group_suffix

PIECE_CELLS = 8_000_000
LOG_TWO_PI = math.log(2 * math.pi)

type _Means = Literal["sample", "fitted", "others"]
"""With no mean structure: the sample's means as known, or as all or the other rows tell them."""


class NormalRows(Observation):
    """A row's density is that of the values it has. With no mean structure it is a Wishart's."""

    are_independent = True

    @cached_property
    def cross_products(self) -> list[CrossProducts]:
        return [CrossProducts(self.table, group) for group in self.fitted.groups]

    def add_to(self, group: int, implied: Implied, hyper: Hyper) -> None:
        from bayesformula.engine.covariance import Gaps, add_gaps, add_normal
        from bayesformula.engine.traced import Traced

        data, tape = self.cross_products[group], implied.covariance.tape
        scatter = Traced.of(tape, data.scatter(implied.coefficients)).slots
        precision = add_normal(tape, implied.covariance.slots, scatter, tape.constant(data.count))
        if gaps := [Gaps(*pattern) for pattern in data.patterns if len(pattern[0])]:
            add_gaps(tape, precision, implied.coefficients.slots, gaps)
        present = data.count * self.table.width - sum(gap.nobs * len(gap.absent) for gap in gaps)
        tape.add_constant(-present * LOG_TWO_PI / 2)

    def log_lik(
        self, values: Values, sample: Sample | None = None, *, left_out: bool = False
    ) -> Iterator[Floats]:
        """With no mean structure it is at the fitted sample's means, as in lavaan.

        That flatters the rows that set them, so if ``left_out`` they are integrated out instead.
        """
        means: _Means = "sample" if not left_out else "others" if sample is None else "fitted"
        sample, draws = sample or self.fitted, count_draws(values)
        cells = (1 + len(self.table.observed)) ** 2
        remedy = "Fit fewer draws."
        check_array_size(2 * len(sample.groups) * draws * cells, "The precision matrices", remedy)
        forms = [
            (group, _QuadraticForm(self.structure.in_pieces(values, code), means))
            for code, group in enumerate(sample.groups)
            if group.nobs
        ]
        step = max(1, PIECE_CELLS // max(draws, cells))
        for first in range(0, sample.nobs, step):
            result = np.empty((draws, min(step, sample.nobs - first)))
            for group, form in forms:
                own = slice(*np.searchsorted(group.places, [first, first + step]))
                if len(places := group.places[own]):
                    result[:, places - first] = form.log_density(group.rows[own])
            yield result

    def log_lik_by_value(self, values: Values) -> Floats:
        width = self.table.width

        def by_value(moments: Moments, group: GroupSample) -> Floats:
            covariance, to_residuals = _row_moments(moments, "others")
            residuals = to_residuals @ centred(group.rows, group.means).T
            terms = np.full((moments.draws, group.nobs, width), np.nan)
            for pattern in group.patterns:
                present = pattern.among(width)
                root = np.linalg.cholesky(covariance[:, present[:, None], present])
                z = np.linalg.solve(root, residuals[:, present[:, None], pattern.rows]).mT
                log_sds = np.log(diagonal(root))[:, None]
                terms[:, pattern.rows[:, None], present] = -(z**2 + LOG_TWO_PI) / 2 - log_sds
            return terms

        return self._by_row(values, self.fitted, by_value)

    def expected(self, values: Values, sample: Sample) -> Floats:
        return self._predicted(values, sample, row_means)

    def simulate(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        def draw(moments: Moments, group: GroupSample) -> Floats:
            return self._noise(moments, sample, rng) + row_means(moments, group)

        return self._predicted(self.structure.with_new_population(values, rng), sample, draw)

    def score_moments(self, values: Values, sample: Sample) -> tuple[Floats, Floats]:
        return scores.moments(self.structure, values, sample)

    def score_draws(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        return scores.draws(self.structure, values, sample, rng)

    def _noise(self, moments: Moments, sample: Sample, rng: np.random.Generator) -> Floats:
        """Simulated residuals for one group's rows."""
        shape = moments.draws, sample.groups[moments.group].nobs, self.table.width
        return rng.standard_normal(shape) @ lower_roots(moments.within).mT

    def _predicted(
        self, values: Values, sample: Sample, compute: Callable[[Moments, GroupSample], Floats]
    ) -> Floats:
        cells = count_draws(values) * len(sample.index) * self.table.width
        check_array_size(cells, "The predictions", "Ask for fewer draws or rows.")
        with np.errstate(all="ignore"):
            return self._by_row(values, sample, compute)

    def _by_row(
        self, values: Values, sample: Sample, compute: Callable[[Moments, GroupSample], Floats]
    ) -> Floats:
        """Gather the groups' results, as draws by ``sample.index`` by endogenous variables."""
        width, places, first = self.table.width, sample.places, 0
        result = np.full((count_draws(values), len(sample.index), width), np.nan)
        for piece in pieces(self.table, values, sample.nobs * width):
            own = result[first : (first := first + count_draws(piece))]
            for code, group in enumerate(sample.groups):
                own[:, places[group.places]] = compute(self.structure.moments(piece, code), group)
        return result

    def add_to_pymc(self, groups: Sequence[Implied], hyper: Hyper) -> None:
        """Add ``y``, rows by variables, or for summary data a potential for each group."""
        import pymc as pm
        import pytensor.tensor as pt

        table, sample = self.table, self.fitted
        if not sample.has_rows:
            for code, (data, implied) in enumerate(zip(self.cross_products, groups, strict=True)):
                residuals = residuals_of(table, data.triangle, implied.coefficients).T
                density = self._pymc_joint(residuals, data.count, implied.covariance, hyper)
                pm.Potential(f"likelihood{group_suffix(code)}", density)
            return

        def by_group(inputs: Sequence[Matrix]) -> Iterator[tuple[GroupSample, Implied, Hyper]]:
            """PyMC passes copies of the inputs, in one flat list."""
            parts = batched(inputs[len(hyper) :], len(Implied._fields))
            for group, own in zip(sample.groups, parts, strict=True):
                yield group, Implied(*own), dict(zip(hyper, inputs, strict=False))

        def draw(*inputs: Matrix) -> Matrix:
            rows = [
                self._pymc_means(group, implied) + self._pymc_noise(group, implied, given)
                for group, implied, given in by_group(inputs)
            ]
            return self._in_order(rows)

        def log_density(y: Matrix, *inputs: Matrix) -> Matrix:
            terms = [
                self._pymc_density(y[group.places], group, implied, given)
                for group, implied, given in by_group(inputs)
            ]
            return self._in_order(terms) if self.are_independent else pt.sum(terms)

        inputs = [*hyper.values(), *(part for implied in groups for part in implied)]
        self._add_response(inputs, draw, log_density)

    def _add_response(
        self,
        inputs: Sequence[Matrix],
        draw: Callable[..., Matrix],
        log_density: Callable[..., Matrix],
    ) -> None:
        """Add ``y``, from functions of all the rows."""
        import pytensor.tensor as pt

        from bayesformula.posterior.pymc_variables import dimensions, variable

        variable(
            RESPONSE,
            inputs,
            draw=draw,
            log_density=log_density,
            joint_axes=1 if self.are_independent else 2,
            # Given an array, PyMC would impute the missing values, which are integrated out.
            observed=pt.constant(self.fitted.rows[:, self.table.response_places]),
            dims=dimensions(axes_of(self.table, self.fitted)),
            class_name="Rows",
        )

    def _in_order(self, by_group: Sequence[Matrix]) -> Matrix:
        import pytensor.tensor as pt

        places = np.concatenate([group.places for group in self.fitted.groups])
        return pt.concatenate(by_group)[np.argsort(places)]

    def _pymc_density(
        self, y: Matrix, group: GroupSample, implied: Implied, hyper: Hyper
    ) -> Matrix:
        """``_pymc_terms``, from the group's values."""
        residuals = y - self._pymc_means(group, implied)
        if not self.table.meanstructure:
            residuals -= residuals.mean(axis=0)
        return self._pymc_terms(residuals, group, implied, hyper)

    def _pymc_means(self, group: GroupSample, implied: Implied) -> Matrix:
        """Without a mean structure, they average to the sample's."""
        table = self.table
        origin = np.zeros(group.width) if table.meanstructure else group.means
        regressors = with_regressors(table, group.rows - origin, 1.0)[:, : table.n_regressors]
        return (implied.coefficients @ regressors.T).T + origin[: table.width]

    def _pymc_noise(self, group: GroupSample, implied: Implied, hyper: Hyper) -> Matrix:
        import pymc as pm

        return pm.MvNormal.dist(np.zeros(self.table.width), implied.covariance, size=group.nobs)

    def _pymc_terms(
        self, residuals: Matrix, group: GroupSample, implied: Implied, hyper: Hyper
    ) -> Matrix:
        """One group's log density: a term for each row, if the rows are independent."""
        import pytensor.tensor as pt

        terms = pt.zeros(group.nobs)
        for pattern in group.patterns:
            present = pattern.among(self.table.width)
            covariance = implied.covariance[np.ix_(present, present)]
            own = residuals[np.ix_(pattern.rows, present)]
            terms = terms[pattern.rows].set(pymc_normal(own, covariance))
        if self.table.meanstructure:
            return terms
        # Only the n - 1 contrasts between the rows count, so each row gives up a share of one case.
        return terms - pymc_normal(np.zeros(self.table.width), implied.covariance) / group.nobs

    def _pymc_joint(self, rows: Matrix, count: int, covariance: Matrix, hyper: Hyper) -> Matrix:
        """The log density of ``count`` cases whose cross-products are those of ``rows``."""
        at_zero = pymc_normal(np.zeros(self.table.width), covariance)
        return (pymc_normal(rows, covariance) - at_zero).sum() + count * at_zero


def pymc_normal(residuals: Matrix, covariance: Matrix) -> Matrix:
    import pymc as pm
    import pytensor.tensor as pt

    normal = pm.MvNormal.dist(pt.zeros(covariance.shape[-1:]), covariance)
    return pm.logp(normal, residuals, warn_rvs=False)


def centred(rows: Floats, centre: Floats) -> Floats:
    """The observed variables less their means, with zeros for the absent, and a column of ones."""
    return np.column_stack([np.nan_to_num(rows - centre), np.ones(len(rows))])


def residual_maker(moments: Moments) -> Floats:
    """The matrices that turn a row, ``centred`` on the fitted means, into its residuals."""
    width = moments.table.width
    offsets = moments.fitted.means[:width] - moments.means[:, :width]
    identity = np.broadcast_to(np.eye(width), (moments.draws, width, width))
    return np.concatenate([identity, -moments.slopes[:, :width], offsets[:, :, None]], axis=2)


def row_means(moments: Moments, group: GroupSample) -> Floats:
    width = moments.table.width
    means = moments.intercepts[:, None, :width]
    if not moments.table.exogenous:
        return means
    return means + group.rows[:, width:] @ moments.slopes[:, :width].mT


def _row_moments(moments: Moments, means: _Means) -> tuple[Floats, Floats]:
    """The covariance of one row's residuals, and the matrices that give them from a centred row."""
    covariance, to_residuals = moments.of_one_row, residual_maker(moments)
    if moments.table.meanstructure or means == "sample":
        return covariance, to_residuals
    # A row less the mean of m others has the covariance (1 + 1/m) Sigma. A fitted row less the mean
    # of the other m is (1 + 1/m) times that row less the mean of all.
    growth = 1 + 1 / (moments.fitted.nobs - (means == "others"))
    return growth * covariance, (growth if means == "others" else 1.0) * to_residuals


class _QuadraticForm:
    """One group's log density under each draw, so that many rows take one matrix product."""

    def __init__(self, in_pieces: Iterator[Moments], means: _Means) -> None:
        parts = []
        for moments in in_pieces:
            covariance, to_residuals = _row_moments(moments, means)
            pulls = np.linalg.inv(covariance) @ to_residuals
            parts.append((pulls, to_residuals.mT @ pulls, np.linalg.slogdet(covariance)[1]))
        self._centre = moments.fitted.means
        self._pulls, self._form, self._log_det = map(np.concatenate, zip(*parts, strict=True))

    def log_density(self, values: Floats) -> Floats:
        draws, width, _ = self._pulls.shape
        rows = centred(values, self._centre)
        squares = (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
        deviance = self._form.reshape(draws, -1) @ squares.T
        deviance += self._log_det[:, None] + width * LOG_TWO_PI
        # An absent value stands at the centre and is then integrated out, as in `add_gaps`.
        for pattern in patterns_of(values):
            if len(absent := np.setdiff1d(range(width), pattern.present)):
                block = self._pulls[:, absent[:, None], absent]
                pulls = self._pulls[:, absent] @ rows[pattern.rows].T
                constant = np.linalg.slogdet(block)[1] - len(absent) * LOG_TWO_PI
                explained = (pulls * (np.linalg.inv(block) @ pulls)).sum(axis=1)
                deviance[:, pattern.rows] += constant[:, None] - explained
        return np.multiply(deviance, -0.5, out=deviance)
