"""From the caller's table or summary to a checked sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesformula import frames
from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import DataError, SpecificationError, UnsupportedError, listing, warn
from bayesformula.latent.kinship import matched_kinship
from bayesformula.latent.matrices import Covariance
from bayesformula.latent.roles import Roles
from bayesformula.latent.sample import Clusters, GroupSample, Pattern, Sample, patterns_of
from bayesformula.latent.sem import SEM, WISHART_METHODS
from bayesformula.syntax.lavaan_commands import ORDINAL
from bayesformula.syntax.lavaan_tree import Relation, Syntax

_NO_ROWS = np.zeros(0, dtype=np.int64)
_SINGULAR = 1e-10
# Products of variances, and of their ratios, must stay within floating point.
_SIZES = 1e-30, 1e30


def summaries_of(data: Any) -> dict[str, Covariance] | None:
    """Summary data by group, or None if ``data`` holds rows."""
    if isinstance(data, Covariance):
        return {"": data}
    if isinstance(data, Mapping) and any(isinstance(part, Covariance) for part in data.values()):
        if not all(isinstance(part, Covariance) for part in data.values()):
            raise DataError("Give a Covariance for every group, or one data frame for all.")
        return {frames.label(group): part for group, part in data.items()}
    return None


def labels_among_columns(syntax: Syntax, data: Any) -> list[str]:
    """The labels that are also columns, so that ``x*z`` may have been meant as an interaction."""
    summaries = summaries_of(data)
    columns = set(frames.column_names(next(iter(summaries.values())).matrix if summaries else data))
    labels = (
        setting.text
        for relation in syntax.all(Relation)
        if relation.op == "~"
        for modifier in relation.modifiers
        for setting in modifier.settings
        if setting.kind == "label" and modifier.span.text.strip("`") == setting.text
    )
    return [label for label in dict.fromkeys(labels) if label in columns]


def read_columns(sem: SEM, roles: Roles, data: Any) -> pd.DataFrame:
    """The columns that the model reads."""
    _check_factor_names(roles, data)
    splitting = [column for column in (sem.group, sem.cluster) if column is not None]
    for column in splitting:
        if column in roles.columns:
            raise SpecificationError(
                f"{column!r} splits the rows, so it cannot also be a variable of the model."
            )
    frame = frames.as_frame(data, roles.columns | dict.fromkeys(splitting))
    if _is_covariance_matrix(frame, frames.column_names(data)):
        raise DataError(
            "The data is a covariance or correlation matrix, not a row for each case. Pass "
            "bf.Covariance(matrix, nobs), with the number of cases behind it."
        )
    return frame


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


def _check_factor_names(roles: Roles, data: Any) -> None:
    columns = set(frames.column_names(data))
    for factor in roles.latent:
        if factor in columns:
            raise SpecificationError(
                roles.spans[factor].pointing(
                    f"The factor {factor!r} has the same name as a column of the data.",
                    "Rename one of them. If you meant the column, write ~ in place of =~.",
                )
            )


def observed_values(roles: Roles, frame: pd.DataFrame, names: Sequence[str]) -> Floats:
    """Some observed variables as a matrix, NaN where missing."""
    values = np.ones((len(frame), len(names)), order="F")
    for place, name in enumerate(names):
        for part in roles.parts(name):
            dtype = frame[part].dtype
            if (
                isinstance(dtype, pd.CategoricalDtype)
                and dtype.ordered
                and name in roles.endogenous
            ):
                raise UnsupportedError(
                    f"{part!r} is an ordered category. {ORDINAL} To do so, convert it to numbers."
                )
            values[:, place] *= _numbers(frame[part])
    return values


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind not in "biuf":
        hint = "If it names categories, make 0/1 columns with pd.get_dummies, or use group=."
        raise frames.not_numbers(str(column.name), frames.as_factor(column), column.index, hint)
    return frames.numbers(column)


def row_sample(sem: SEM, roles: Roles, frame: pd.DataFrame) -> tuple[Sample, tuple[str, ...]]:
    """The usable rows, with notes on those that are incomplete or left out."""
    names = roles.endogenous + roles.exogenous
    values = observed_values(roles, frame, names)
    kept, notes = _usable(sem, roles, frame, values)
    _check_sizes(np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)), names)
    labels: tuple[str, ...] = ("",)
    codes = np.zeros(len(frame), dtype=np.int64)
    if sem.group is not None:
        labels, codes = _levels(frame[sem.group], kept)
        if len(labels) < 2:
            raise DataError(f"{sem.group!r} has the one value {labels[0]!r}. Leave out group=.")
    groups = split_groups(values if kept.all() else values[kept], labels, codes[kept])
    for group in groups:
        _check_group(group, names)
    clusters = None if sem.cluster is None else clusters_of(sem, frame[sem.cluster], kept)
    if clusters:
        _check_clusters(clusters)
    places = np.flatnonzero(kept)
    return Sample(groups=groups, index=frame.index[places], kept=places, clusters=clusters), notes


def _check_sizes(sizes: Floats, names: Sequence[str]) -> None:
    if (extreme := (sizes > _SIZES[1]) | ((sizes > 0) & (sizes < _SIZES[0]))).any():
        raise DataError(
            "The values of these variables are too large or too small to compute with: "
            f"{listing(np.array(names)[extreme])}. Change their units."
        )


def split_groups(values: Floats, labels: Sequence[str], codes: Integers) -> tuple[GroupSample, ...]:
    groups = []
    for code, label in enumerate(labels):
        places = np.flatnonzero(codes == code)
        rows = values if len(places) == len(values) else values[places]
        patterns = patterns_of(rows) if len(rows) else ()
        groups.append(
            GroupSample(
                label=label, width=rows.shape[1], values=rows, places=places, patterns=patterns
            )
        )
    return tuple(groups)


def _usable(
    sem: SEM, roles: Roles, frame: pd.DataFrame, values: Floats
) -> tuple[Booleans, tuple[str, ...]]:
    absent = np.isnan(values[:, : len(roles.endogenous)])
    needed = [part for name in roles.exogenous for part in roles.parts(name)]
    needed += [column for column in (sem.group, sem.cluster) if column is not None]
    required = frame if sem.missing == "listwise" else frame[list(dict.fromkeys(needed))]
    kept, notes = frames.complete_rows(required)
    if (empty := kept & absent.all(axis=1)).any():
        notes += (f"Dropped {frames.rows_phrase(frame.index, empty)} with no endogenous value.",)
        kept = kept & ~empty
    frames.require_rows(kept, notes)
    frames.refuse_totals(frame, kept)
    if not (incomplete := kept & absent.any(axis=1)).any():
        return kept, notes
    counts = zip(roles.endogenous, absent[incomplete].sum(axis=0), strict=True)
    found = f"{incomplete.sum()} incomplete rows ({listing(f'{n}: {c}' for n, c in counts if c)})"
    obstacles = {
        f'minor_factors="{sem.minor_factors}"': sem.minor_factors in WISHART_METHODS,
        "cluster=": sem.cluster is not None,
        "meanstructure=False": sem.meanstructure is False,
    }
    for option, applies in obstacles.items():
        if applies:
            raise DataError(
                f"{option} needs complete rows, but the data has {found}. "
                'Pass missing="listwise" to drop them.'
            )
    return kept, (*notes, f"Kept {found}, taking their values to be missing at random.")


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


def _check_clusters(clusters: Clusters) -> None:
    name, labels = clusters.column, clusters.labels
    if len(labels) < 2:
        raise DataError(f"{name!r} has the one value {labels[0]!r}. Leave out cluster=.")
    if clusters.kinship is None and len(labels) == len(clusters.codes):
        raise DataError(
            f"Every row has its own {name!r}, so the cluster effects cannot be told from the "
            "residuals. Give kinship=, or leave out cluster=."
        )


def summary_sample(sem: SEM, roles: Roles, summaries: Mapping[str, Covariance]) -> Sample:
    if sem.cluster is not None:
        raise DataError("cluster= needs the rows themselves, not a Covariance.")
    if (sem.group is None) != (len(summaries) == 1):
        raise DataError(
            "For several groups, give both group= and a dict with a Covariance for each. "
            "For one, give neither."
        )
    if len({summary.means is None for summary in summaries.values()}) > 1:
        raise DataError("Only some groups' Covariance have means. Give them for all or for none.")
    names = list(roles.endogenous + roles.exogenous)
    groups = []
    for label, summary in summaries.items():
        _check_factor_names(roles, summary.matrix)
        frames.as_frame(summary.matrix, {name: roles.spans[name] for name in names})
        matrix = summary.matrix.loc[names, names].to_numpy() * (1 - 1 / summary.nobs)
        means = np.zeros(len(names)) if summary.means is None else summary.means[names].to_numpy()
        _check_sizes(np.sqrt(np.abs(np.diag(matrix))), names)
        pattern = Pattern(np.arange(len(names)), summary.nobs, means, matrix, _NO_ROWS)
        group = GroupSample(
            label=label if sem.group else "",
            width=len(names),
            values=None,
            places=_NO_ROWS,
            patterns=(pattern,),
        )
        _check_group(group, names)
        groups.append(group)
    return Sample(groups=tuple(groups), index=pd.Index([]), kept=_NO_ROWS)


def _check_group(group: GroupSample, names: Sequence[str]) -> None:
    where = f" in group {group.label!r}" if group.label else ""
    if group.nobs < 2:
        raise DataError(f"There is only one row{where}. Variances need more.")
    if group.values is None:
        varies = np.diag(group.covariance) > 0
    else:
        varies = np.fmax.reduce(group.values) > np.fmin.reduce(group.values)
    if not varies.all():
        raise DataError(
            f"These variables are constant or missing throughout{where}: "
            f"{listing(np.array(names)[~varies])}. Take them out of the model."
        )
    pattern = max(group.patterns, key=lambda each: each.nobs * (len(each.present) == group.width))
    spreads = np.sqrt(np.diag(pattern.covariance))
    # Few complete rows are dependent by chance, and the incomplete ones may tell otherwise.
    enough = group.width if group.is_complete else 10 * group.width
    if len(pattern.present) < group.width or not spreads.all():
        return
    eigenvalues, vectors = np.linalg.eigh(pattern.covariance / np.outer(spreads, spreads))
    involved = listing(np.array(names)[np.abs(vectors[:, 0]) > 0.01])
    if eigenvalues[0] < -_SINGULAR:
        raise DataError(f"The covariance matrix{where} is not positive definite. Check {involved}.")
    if eigenvalues[0] < _SINGULAR and pattern.nobs > enough:
        raise DataError(
            f"One of these variables is an exact linear function of the others{where}: {involved}. "
            "Take it out of the model."
        )
