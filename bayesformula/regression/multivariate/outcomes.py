"""From formulas and data to a regression for each response, refusing what cannot be joined."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesformula.collation import english_key
from bayesformula.distributions.families import Family
from bayesformula.errors import DataError, SpecificationError, UnsupportedError, listing
from bayesformula.frames import rows_phrase
from bayesformula.regression.design import Design
from bayesformula.regression.events import row_weights
from bayesformula.regression.layout import WEIGHTED_UNKNOWNS
from bayesformula.regression.multivariate.outcome import Outcome
from bayesformula.regression.multivariate.paths import predicting
from bayesformula.regression.multivariate.rows import Reader, filled, usable_rows
from bayesformula.regression.structure import Free

_CORRELATED = ("gaussian", "student")


def read_outcomes(
    readers: Mapping[str, Reader],
    families: Sequence[Family],
    data: Any,
    like: Mapping[str, Outcome],
) -> tuple[pd.DataFrame, dict[str, Outcome], tuple[str, ...]]:
    """The columns that are read, the regressions, and a note on dropped rows.

    Those in ``like``, of other rows, lend their centres, scalings, bases and categories.
    """
    frame, rows, notes = usable_rows(readers, data)
    for name in (name for reader in readers.values() for name in reader.imputed):
        if name in frame and frame[name].isna().all():
            raise DataError(
                f"{name!r} is missing in every row, so mi({name}) has nothing to go by."
            )
    designs = {}
    for resp, reader in readers.items():
        gaps = [*reader.imputed, *[str(reader.column)] * reader.has_gaps]
        earlier = like[resp].design if like else None
        designs[resp] = Design(reader.ordinary(), filled(frame, gaps), earlier, within=rows[resp])
    _share_levels(list(designs.values()))
    outcomes = {
        resp: Outcome(readers[resp], design, family, frame, like[resp].categories if like else ())
        for (resp, design), family in zip(designs.items(), families, strict=True)
    }
    by_column = {each.reader.column: each for each in outcomes.values()}
    for outcome in outcomes.values():
        outcome.sources = {x: _places(outcome, by_column[x]) for x in outcome.reader.imputed}
        is_weighted = ~np.isin(row_weights(outcome.structure.response), (0, 1))
        for name, places in outcome.sources.items():
            by_column[name].is_source = True
            if (is_weighted & (places >= 0)).any():
                raise UnsupportedError(
                    f"mi({name}) does not go with weights() in rows where {name} is unknown. "
                    + WEIGHTED_UNKNOWNS
                )
    return frame, outcomes, notes


def has_rescor(asked: bool | None, outcomes: Mapping[str, Outcome]) -> bool:
    """Whether the residuals are correlated, with brms's default."""
    readers = {resp: each.reader for resp, each in outcomes.items()}
    families = list(dict.fromkeys(each.family.name for each in outcomes.values()))
    is_possible = len(families) == 1 and families[0] in _CORRELATED
    if asked is None:
        asked = is_possible and not any(reader.has_gaps for reader in readers.values())
        if asked and (
            links := [f"{o[0]} predicts {r}" for r, o in predicting(readers).items() if o]
        ):
            raise SpecificationError(
                f"{links[0]}, and without an instrument the data cannot tell that slope from a "
                "correlation of their residuals. Say which you mean: Multivariate(..., "
                "rescor=False), as for mediation, or rescor=True."
            )
    if not asked:
        return False
    if not is_possible:
        raise SpecificationError(
            "Residuals can be correlated only if the family is gaussian throughout or student "
            f"throughout, not {listing(families)}. Set rescor=False, and to relate the responses "
            "give them correlated group effects, as in (1 | p | g)."
        )
    first = next(iter(outcomes.values())).structure.response
    for outcome in outcomes.values():
        structure, additions = outcome.structure, outcome.reader.formula.parsed.additions
        obstacles = {f"{name}()": name not in ("mi", "se", "weights") for name in additions} | {
            "mi() as a predictor": bool(outcome.sources),
            "an SD in mi()": "mi" in additions and bool(additions["mi"].arguments),
            "a formula or a value for nu": not isinstance(structure.dpars.get("nu", Free(0)), Free),
        }
        obstacles["weights that differ between responses"] = not np.array_equal(
            row_weights(first), row_weights(structure.response)
        )
        for what in (what for what, is_there in obstacles.items() if is_there):
            raise UnsupportedError(
                f"Correlated residuals together with {what} are not supported. Write "
                "Multivariate(..., rescor=False)."
            )
    return True


def _share_levels(designs: Sequence[Design]) -> None:
    """Give a grouping the same levels in every response, whatever their subsets."""
    seen: dict[str, set[tuple[str, ...]]] = {}
    for term in (term for design in designs for term in design.groups):
        seen.setdefault(term.group, set()).add(term.levels)
    for design in designs:
        groups = list(design.fitted.groups)
        for k, rows in enumerate(groups):
            if len(found := seen[rows.term.group]) > 1:
                if rows.term.strata or rows.term.is_multiple:
                    raise UnsupportedError(
                        f"The responses have different levels of {rows.term.group}, which mm() and "
                        "gr(by = ) do not support. Give each subset() every level."
                    )
                levels = pd.Index(sorted({*sum(found, ())}, key=_level_order))
                term = replace(rows.term, levels=tuple(levels))
                index = levels.get_indexer(pd.Index(rows.term.levels))[rows.index]
                groups[k] = replace(rows, term=term, index=index)
        design.groups = tuple(rows.term for rows in groups)
        design.fitted = replace(design.fitted, groups=tuple(groups))


def _level_order(level: str) -> Any:
    return (int(level) if level.isascii() and level.isdigit() else -1), english_key(level)


def _places(outcome: Outcome, source: Outcome) -> Any:
    """For each of an outcome's rows, its place among a source's unknown values, or -1."""
    rows, theirs = outcome.design.fitted.complete, source.design.fitted.complete
    if source.structure.response.is_absent:
        source.design.require_response()
    if (outside := rows & ~theirs).any():
        name = source.reader.column
        raise DataError(
            f"mi({name}) is needed in {rows_phrase(outcome.data.index, outside)} that the subset() "
            f"of {name} leaves out. Widen that subset, or narrow the other."
        )
    places = np.full(len(rows), -1)
    places[np.flatnonzero(theirs)[source.unknown]] = np.arange(len(source.unknown))
    return places[rows]
