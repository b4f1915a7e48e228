"""From the caller's table to a checked sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayesformula import frames
from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import (
    BayesFormulaError,
    DataError,
    SpecificationError,
    listing,
    warn,
)
from bayesformula.sem.data import categories, levels
from bayesformula.sem.data.checks import check_factor_names, check_group, check_sizes
from bayesformula.sem.data.kinship import matched_kinship
from bayesformula.sem.data.sample import Clusters, GroupSample, Pattern, Sample
from bayesformula.sem.data.unused import blank_unused, unused_places, with_unused_filled
from bayesformula.sem.process.reading import process_on
from bayesformula.sem.specification.process import process_term
from bayesformula.sem.specification.roles import Roles
from bayesformula.sem.specification.sem import SEM


def read_columns(
    sem: SEM, roles: Roles, data: Any
) -> tuple[pd.DataFrame, BayesFormulaError | None]:
    """The columns that the model reads, and why they can give only prior draws, if so.

    That is when the data has none of the endogenous variables, which are then columns of NaN.
    """
    check_factor_names(roles, data)
    splitting = [column for column in (sem.group, sem.cluster) if column is not None]
    for column in splitting:
        if column in roles.columns:
            raise SpecificationError(
                f"{column!r} splits the rows, so it cannot also be a variable of the model."
            )
    if modelled := set(sem.process_columns).intersection(roles.endogenous):
        raise SpecificationError(
            f"{listing(modelled)} places the rows, so it cannot also be modelled."
        )
    wanted = dict.fromkeys([*roles.columns, *splitting, *sem.process_columns]) | roles.columns
    available = frames.column_names(data, wanted)
    responses = list(dict.fromkeys(part for name in roles.endogenous for part in roles.parts(name)))
    spare = [column for column in available if column not in wanted]
    if set(responses).isdisjoint(available) and not any(
        frames.is_slip(name, column) for name in responses for column in spare
    ):
        frame = frames.as_frame(data, {k: span for k, span in wanted.items() if k not in responses})
        frame = levels.with_shared_filled(roles, frame, sem.cluster)
        problem = frames.unknown_column(responses[0], data, wanted[responses[0]])
        return frame.reindex(columns=list(wanted)), problem
    frame = frames.as_frame(data, wanted)
    if all(frame[name].isna().all() for name in responses):
        return frame, DataError(
            f"No rows are left: {listing(responses)} are missing in all {len(frame)}. "
            "Without them, only sample_prior='only' can be fitted."
        )
    if _is_covariance_matrix(frame, available):
        raise DataError(
            "The data is a covariance or correlation matrix, not a row for each case. Pass "
            "bf.Covariance(matrix, nobs), with the number of cases behind it."
        )
    return levels.with_shared_filled(roles, frame, sem.cluster), None


def _is_covariance_matrix(frame: pd.DataFrame, all_columns: list[str]) -> bool:
    """Whether the rows are named after the columns, or else mirror them."""
    if not 1 < len(frame) <= len(all_columns):
        return False
    if set(frame.columns) <= set(frame.index):
        return True
    # A file may start with a column of the rows' names.
    places = pd.Index(all_columns[-len(frame) :]).drop_duplicates().get_indexer(frame.columns)
    if len(places) < 2 or (places < 0).any():
        return False
    block = frame.iloc[places].to_numpy()
    return bool(block.dtype.kind == "f" and (block == block.T).all())


def with_categories(sem: SEM, roles: Roles, frame: pd.DataFrame) -> Roles:
    """Add the categories that the ordinal variables have in the rows that will be used."""
    if not (names := categories.ordinal_names(sem, roles, frame)):
        return roles
    kept = frames.complete_rows(frame, _required(sem, roles))[0]
    kept |= not kept.any()
    found = {name: categories.categories_of(roles, frame[name], kept) for name in names}
    return replace(roles, categories=found)


def observed_values(roles: Roles, frame: pd.DataFrame, names: Sequence[str]) -> Floats:
    """Some observed variables as a matrix, NaN where missing."""
    values = np.ones((len(frame), len(names)), order="F")
    for place, name in enumerate(names):
        for part in roles.parts(name):
            known = roles.categories.get(part)
            values[:, place] *= (
                categories.numbers(frame[part], known) if known else _numbers(frame[part])
            )
    return values


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind not in "biuf":
        hint = (
            "If it names categories, make 0/1 columns with pd.get_dummies, or use group=. For an "
            "ordinal outcome or indicator, make it an ordered pd.Categorical."
        )
        raise frames.not_numbers(str(column.name), frames.as_factor(column), column.index, hint)
    return frames.numbers(column)


def row_sample(sem: SEM, roles: Roles, frame: pd.DataFrame) -> tuple[Sample, tuple[str, ...]]:
    """The usable rows, with notes on those that are incomplete or left out."""
    names = roles.endogenous + roles.exogenous
    frame = with_unused_filled(roles, frame, sem.group)
    values = observed_values(roles, frame, names)
    blank_unused(roles, frame, sem.group, values)
    unseen = len(roles.endogenous) if np.isnan(values[:, : len(roles.endogenous)]).all() else 0
    if unseen:
        _stand_in_products(roles, names, values)
    kept, notes = _design_rows(sem, roles, frame) if unseen else _usable(sem, roles, frame, values)
    check_sizes(np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)), names)
    labels: tuple[str, ...] = ("",)
    codes = np.zeros(len(frame), dtype=np.int64)
    if sem.group is not None:
        labels, codes = _levels(frame[sem.group], kept)
        if len(labels) < 2:
            raise DataError(f"{sem.group!r} has the one value {labels[0]!r}. Leave out group=.")
    values = values if kept.all() else values[kept]
    clusters = None if sem.cluster is None else clusters_of(sem, frame[sem.cluster], kept)
    if clusters:
        _check_clusters(clusters)
        values = levels.with_shared_values(roles, values, clusters)
    if sem.process is not None:
        clusters = process_clusters(sem.process, rows := frame[kept], rows)
    groups = split_groups(values[:, unseen:], labels, codes[kept])
    has_levels = bool(roles.between) and not unseen
    for group in () if has_levels else groups:
        unused = tuple(k - unseen for k in unused_places(roles, group.label) if k >= unseen)
        check_group(group.without(unused), names[unseen:])
    if unseen:
        groups = tuple(_with_unseen(group, unseen) for group in groups)
    groups = tuple(group.without(unused_places(roles, group.label)) for group in groups)
    places = np.flatnonzero(kept)
    sample = Sample(groups=groups, index=frame.index[places], kept=places, clusters=clusters)
    if found := incomplete_rows(sample, roles):
        notes += (f"Kept {found}, taking their values to be missing at random.",)
    return levels.with_level_moments(sample, roles) if has_levels else sample, notes


def split_groups(values: Floats, labels: Sequence[str], codes: Integers) -> tuple[GroupSample, ...]:
    groups = []
    for code, label in enumerate(labels):
        places = np.flatnonzero(codes == code)
        rows = values if len(places) == len(values) else values[places]
        groups.append(GroupSample.of(label, rows, places))
    return tuple(groups)


def _with_unseen(group: GroupSample, count: int) -> GroupSample:
    """Put endogenous variables that have no values first, with means of 0 and SDs of 1."""
    width, variance = count + group.width, 1 - 1 / group.nobs
    covariance = block_diag(variance * np.eye(count), group.covariance)
    means = np.pad(group.means, (count, 0))
    pattern = Pattern(np.arange(width), group.nobs, means, covariance, np.arange(group.nobs))
    values = np.pad(group.rows, ((0, 0), (count, 0)), constant_values=np.nan)
    return replace(group, width=width, values=values, patterns=(pattern,))


def _stand_in_products(roles: Roles, names: Sequence[str], values: Floats) -> None:
    """Scale the products as if the endogenous variables had means of 0 and SDs of 1."""
    noise = np.random.default_rng(0).standard_normal((len(values), len(roles.endogenous)))
    filled = np.hstack([noise, values[:, len(roles.endogenous) :]])
    for name in set(names).intersection(roles.products):
        parts = list(map(names.index, roles.products[name]))
        values[:, names.index(name)] = filled[:, parts].prod(axis=1)


def _needed(sem: SEM, roles: Roles) -> set[str]:
    """The columns that no row can do without."""
    needed = {part for name in (*roles.exogenous, *roles.products) for part in roles.parts(name)}
    needed.difference_update(roles.latent)
    needed.update(sem.process_columns)
    return needed | {column for column in (sem.group, sem.cluster) if column is not None}


def _required(sem: SEM, roles: Roles) -> set[str] | None:
    """The columns that a fitted row must have. None stands for all."""
    return None if sem.missing == "listwise" else _needed(sem, roles)


def _design_rows(sem: SEM, roles: Roles, frame: pd.DataFrame) -> tuple[Booleans, tuple[str, ...]]:
    kept, notes = frames.complete_rows(frame, _needed(sem, roles).difference(roles.endogenous))
    frames.require_rows(kept, notes)
    return kept, (
        *notes,
        f"The data has no values of {listing(roles.endogenous)}, so only the prior can be drawn. "
        "The defaults take them to have means of 0 and SDs of 1.",
    )


def _usable(
    sem: SEM, roles: Roles, frame: pd.DataFrame, values: Floats
) -> tuple[Booleans, tuple[str, ...]]:
    absent = np.isnan(values[:, : len(roles.endogenous)])
    kept, notes = frames.complete_rows(frame, _required(sem, roles))
    if (empty := kept & absent.all(axis=1)).any():
        notes += (f"Dropped {frames.rows_phrase(frame.index, empty)} with no endogenous value.",)
        kept = kept & ~empty
    frames.require_rows(kept, notes)
    frames.refuse_totals(frame, kept)
    return kept, notes


def incomplete_rows(sample: Sample, roles: Roles) -> str:
    """How many rows lack values, and of which variables. It is empty if none do."""
    count, lacking = 0, np.zeros(sample.groups[0].width)
    for group in sample.groups:
        used = group.is_used
        count += sum(each.nobs for each in group.patterns if used[each.present].sum() < used.sum())
        lacking += group.nobs * used - np.diag(group.coverage)
    twice = set(roles.split.values())
    each = zip(roles.endogenous, lacking, strict=False)
    found = (f"{name}: {n:.0f}" for name, n in each if n and name not in twice)
    return f"{count} incomplete rows ({listing(found)})" if count else ""


def group_labels(column: pd.Series) -> tuple[str, ...]:
    """In order of first appearance."""
    factor = frames.as_factor(column)
    return tuple(factor.levels[code] for code in pd.unique(factor.codes) if code >= 0)


def _levels(column: pd.Series, kept: Booleans) -> tuple[tuple[str, ...], Integers]:
    """The levels among the kept rows, in order of first appearance, and each row's place."""
    factor = frames.as_factor(column)
    used = set(pd.unique(factor.codes[kept]))
    labels = tuple(factor.levels[code] for code in pd.unique(factor.codes) if code in used)
    for caution in frames.near_duplicates(str(column.name), labels):
        warn(caution)
    return labels, factor.codes_in(labels)


def clusters_of(sem: SEM, column: pd.Series, kept: Booleans) -> Clusters:
    if (absent := kept & column.isna().to_numpy()).any():
        raise DataError(
            f"{column.name!r} is missing in {frames.rows_phrase(column.index, absent)}."
        )
    labels, codes = _levels(column, kept)
    kinship = None if sem.kinship is None else matched_kinship(sem.kinship, column, labels)
    return Clusters(str(column.name), labels, codes[kept], kinship)


def process_clusters(text: str, rows: pd.DataFrame, fitted: pd.DataFrame) -> Clusters:
    process = process_on(process_term(text), rows, fitted)
    return Clusters("", (), np.arange(len(rows)), None, process)


def _check_clusters(clusters: Clusters) -> None:
    name, labels = clusters.column, clusters.labels
    if len(labels) < 2:
        raise DataError(f"{name!r} has the one value {labels[0]!r}. Leave out cluster=.")
    if clusters.kinship is None and len(labels) == len(clusters.codes):
        raise DataError(
            f"Every row has its own {name!r}, so the cluster effects cannot be told from the "
            "residuals. Give kinship=, or leave out cluster=."
        )
