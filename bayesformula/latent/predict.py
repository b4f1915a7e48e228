"""Rows under a latent model: reading new ones, and simulating their endogenous variables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesformula import frames
from bayesformula.arrays import Floats, Integers
from bayesformula.errors import DataError, SpecificationError, check_array_size, listing
from bayesformula.latent import prepare
from bayesformula.latent.effects import prior_residuals
from bayesformula.latent.moments import MINOR, Moments, pieces
from bayesformula.latent.sample import Clusters, GroupSample, Sample
from bayesformula.latent.statistics import own_kinship
from bayesformula.posterior.model import Axes, Values, count_draws

if TYPE_CHECKING:
    from bayesformula.latent.model import LatentModel

_MOST_INVERSES = 100_000
_LEAST_DRAWS = 200


def refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise SpecificationError(f"{listing(options)} applies to regressions, not to an SEM.")


def sample_for(model: "LatentModel", data: Any, *, needs_responses: bool = True) -> Sample:
    """The fitted rows, or new ones.

    For new rows ``index`` labels them all, and ``kept`` leaves out those that lack a group or an
    exogenous value.
    """
    if data is None and model.sample.has_rows:
        return model.sample
    if data is None or prepare.summaries_of(data):
        raise DataError(
            "This needs rows of data, and a Covariance has none. Fit to the rows, or pass them "
            "as newdata where the method takes it."
        )
    if not model.has_means:
        raise DataError(
            "New rows are placed by the fitted means, and this fit's Covariance had none. "
            "Fit to Covariance(matrix, nobs, means)."
        )
    sem, roles, table = model.sem, model.roles, model.partable
    names = table.observed if needs_responses else table.exogenous
    columns = [part for name in names for part in roles.parts(name)]
    has_clusters = not needs_responses and sem.cluster in frames.column_names(data)
    columns += filter(None, (sem.group, sem.cluster if has_clusters else None))
    frame = frames.as_frame(data, columns)
    values = np.full((len(frame), len(table.observed)), np.nan)
    values[:, len(table.observed) - len(names) :] = prepare.observed_values(roles, frame, names)
    codes = np.zeros(len(frame), dtype=np.int64)
    if sem.group is not None:
        factor = frames.as_factor(frame[sem.group])
        if unseen := [level for level in factor.used_levels() if level not in table.groups]:
            raise DataError(
                f"{sem.group!r} has groups that were not fitted: {listing(unseen)}. "
                f"The fitted ones are: {listing(table.groups)}."
            )
        codes = factor.codes_in(table.groups)
    usable = (codes >= 0) & ~np.isnan(values[:, len(table.endogenous) :]).any(axis=1)
    frames.require_rows(usable, ["Each lacks its group or an exogenous value."])
    return Sample(
        groups=prepare.split_groups(values[usable], table.groups, codes[usable]),
        index=frame.index,
        kept=np.flatnonzero(usable),
        clusters=prepare.clusters_of(sem, frame[sem.cluster], usable) if has_clusters else None,
    )


def axes_of(model: "LatentModel", sample: Sample) -> Axes:
    return {"obs": sample.index, "indicator": model.partable.endogenous}


def places_of(sample: Sample) -> Integers:
    """Where each usable row stands along ``sample.index``."""
    return sample.kept if len(sample.index) > sample.nobs else np.arange(sample.nobs)


def rows_of(sample: Sample) -> tuple[Floats, Integers]:
    """The observed variables along ``sample.index``, and each row's group."""
    values = np.full((len(sample.index), sample.groups[0].width), np.nan)
    codes, places = np.full(len(values), -1), places_of(sample)
    for code, group in enumerate(sample.groups):
        values[places[group.places]], codes[places[group.places]] = group.values, code
    return values, codes


def aligned(parts: Iterable[Floats], sample: Sample) -> Iterator[Floats]:
    """Spread pieces, draws by usable rows, along ``sample.index``, with NaN for the other rows."""
    places, done, first = places_of(sample), 0, 0
    for part in parts:
        own = places[done : done + part.shape[1]]
        done += len(own)
        stop = len(sample.index) if done == len(places) else own[-1] + 1
        spread = np.full((len(part), stop - first), np.nan)
        spread[:, own - first], first = part, stop
        yield spread


def expected_rows(model: "LatentModel", values: Values, sample: Sample) -> Floats:
    """Draws by rows by endogenous variables: the means, over the factors and cluster effects."""
    table, width = model.partable, len(model.partable.endogenous)
    shape = count_draws(values), len(sample.index), width
    check_array_size(int(np.prod(shape)), "The predictions", "Ask for fewer draws or rows.")
    expected, places, first = np.full(shape, np.nan), places_of(sample), 0
    with np.errstate(all="ignore"):
        for piece in pieces(table, values, sample.nobs * width):
            count = count_draws(piece)
            for code, group in enumerate(sample.groups):
                means = _row_means(Moments(table, piece, code, model.sample), group)
                expected[first : first + count, places[group.places]] = means
            first += count
    return expected


def _row_means(moments: Moments, group: GroupSample) -> Floats:
    assert group.values is not None
    width = len(moments.table.endogenous)
    means = moments.intercepts[:, None, :width]
    if not moments.table.exogenous:
        return means
    return means + group.values[:, width:] @ moments.slopes[:, :width].mT


def simulate_rows(
    model: "LatentModel", values: Values, sample: Sample, rng: np.random.Generator
) -> Floats:
    """Draws by rows by endogenous variables, with new factor values and new cluster effects."""
    table, width = model.partable, len(model.partable.endogenous)
    shape = count_draws(values), len(sample.index), width
    check_array_size(int(np.prod(shape)), "The predictions", "Ask for fewer draws or rows.")
    if table.minor_factors == "wb":
        values = {**values, MINOR: prior_residuals(model, values, rng)}
    simulated, places, first = np.full(shape, np.nan), places_of(sample), 0
    mixing = _cluster_mixing(sample.clusters)
    with np.errstate(all="ignore"):
        for piece in pieces(table, values, sample.nobs * width):
            count = count_draws(piece)
            for code, group in enumerate(sample.groups):
                moments = Moments(table, piece, code, model.sample)
                rows = rng.standard_normal((count, group.nobs, width)) @ root(moments.within).mT
                rows += _row_means(moments, group)
                if model.sample.clusters:
                    rows += (
                        _cluster_noise(model, sample, mixing, count, rng) @ root(moments.cluster).mT
                    )
                simulated[first : first + count, places[group.places]] = rows
            first += count
    return simulated


def thinned(values: Values, most: int) -> Values:
    """Evenly spaced draws: at most ``most``, unless that would be very few."""
    step = -(-count_draws(values) // max(most, _LEAST_DRAWS))
    return {name: draws[::step] for name, draws in values.items()}


def affordable(model: "LatentModel", values: Values) -> Values:
    """Fewer draws where there are many patterns of missing values, as each costs an inverse."""
    patterns = max(len(group.patterns) for group in model.sample.groups)
    return values if patterns == 1 else thinned(values, _MOST_INVERSES // patterns)


def root(covariances: Floats) -> Floats:
    """Square roots of covariance matrices that may be singular. Overflowed ones give NaN."""
    sds = np.sqrt(np.einsum("...ii->...i", covariances))[..., None]
    units = np.where(sds > 0, sds, 1.0)
    correlations = covariances / units / units.mT
    is_finite = np.isfinite(correlations).all(axis=(-2, -1), keepdims=True)
    identity = np.eye(covariances.shape[-1])
    factors = np.linalg.cholesky(np.where(is_finite, correlations, identity) + 1e-9 * identity)
    return np.where(is_finite, sds * factors, np.nan)


def _cluster_mixing(clusters: Clusters | None) -> Floats | None:
    if clusters is None or clusters.kinship is None:
        return None
    sizes, axes = np.linalg.eigh(clusters.kinship)
    return axes * np.sqrt(np.maximum(sizes, 0))


def _cluster_noise(
    model: "LatentModel",
    sample: Sample,
    mixing: Floats | None,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Normal values with the kinship between rows. Rows of no known cluster are independent."""
    width = len(model.partable.endogenous)
    if sample.clusters is None:
        sd = np.sqrt(own_kinship(model.sample.clusters))
        return sd * rng.standard_normal((count, sample.nobs, width))
    noise = rng.standard_normal((count, len(sample.clusters.labels), width))
    return (noise if mixing is None else mixing @ noise)[:, sample.clusters.codes]
