"""Modification indices: score tests of what a model fixes, equates or leaves out.

They are taken at the posterior medians, where the free parameters' scores are not quite zero.
Neyman's C(alpha) form removes those scores, and at the maximum likelihood it is Sorbom's (1989).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats
from bayesformula.errors import check_array_size
from bayesformula.posterior.model import Values
from bayesformula.priors.resolved import Prior
from bayesformula.sem.implied.moments import Moments
from bayesformula.sem.results.entry_scores import Products, normal_scores, ordinal_scores
from bayesformula.sem.structure.structure import Structure
from bayesformula.sem.table.partable import Entry, ParameterTable, entry_name
from bayesformula.syntax.lavaan_tree import Operator

# An entry that keeps less of its information than this, given the free ones, is not identified.
_LEAST_SHARE = 1e-7


def modification_indices(
    structure: Structure, priors: Sequence[Prior], values: Values
) -> pd.DataFrame:
    """``mi``, ``epc`` and ``sepc_all`` of each entry that could be freed, largest first."""
    table = structure.partable
    medians = {e.name: np.median(values[e.name])[None] for e in table.entries if not e.is_constant}
    groups = structure.of_groups(medians)
    weights = _weights(table, priors)
    candidates = [list(_candidates(table, priors, each.group)) for each in groups]
    check_array_size(
        sum(map(len, candidates)) * len(weights), "The modification indices", "Fit fewer variables."
    )
    parts = []
    for moments, own in zip(groups, candidates, strict=True):
        is_own = np.array([entry.group == moments.group for entry in table.entries])
        moving = np.flatnonzero(is_own & weights.any(axis=1))
        entries = [table.entries[k] for k in moving]
        compute = ordinal_scores if table.categories else normal_scores
        parts.append(compute(moments, entries + own, weights[moving]))
    scores, information, variance = zip(*parts, strict=True)
    score, left, spread, alone = _efficient(scores, information, variance)
    entries = [entry for own in candidates for entry in own]
    with np.errstate(all="ignore"):
        change, index = score / left, score**2 / spread
        standardised = change * [_standard_unit(groups[e.group], e) for e in entries]
    frame = pd.DataFrame(
        {"mi": index, "epc": change, "sepc_all": standardised},
        index=pd.Index([entry.name for entry in entries], name="parameter"),
    )
    return frame[left > _LEAST_SHARE * alone].sort_values("mi", ascending=False, kind="stable")


def _efficient(
    scores: Sequence[tuple[Floats, Floats]],
    information: Sequence[Products],
    variance: Sequence[Products],
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each candidate's score, information and score's variance, less their regressions on the free
    parameters', and then its whole information. The arguments have a part for each group.
    """
    whole, (free, own) = Products.joined(information), zip(*scores, strict=True)
    units = np.sqrt(np.diag(whole.free) + np.finfo(float).tiny)[:, None]
    inverse = np.linalg.pinv(whole.free / units / units.T, 1e-10, hermitian=True)
    slopes = whole.shared @ (inverse / units / units.T)
    score = np.concatenate(own) - slopes @ sum(free)
    return score, whole.left(slopes), Products.joined(variance).left(slopes), whole.alone


def _weights(table: ParameterTable, priors: Sequence[Prior]) -> Floats:
    """Entries by free parameters: how each entry moves. Shrunk cross-loadings count as free."""
    weights = np.zeros((len(table.entries), len(priors) + len(table.cross)))
    further = iter(range(len(priors), weights.shape[1]))
    for row, entry in zip(weights, table.entries, strict=True):
        if entry.kind == "cross":
            row[next(further)] = 1
        for position, weight in [(entry.position, 1)] if entry.kind == "free" else entry.terms:
            row[position] = weight * (not priors[position].is_constant)
    return weights[:, weights.any(axis=0)]


def _candidates(table: ParameterTable, priors: Sequence[Prior], group: int) -> Iterator[Entry]:
    """The entries that are fixed or equated, and those that the table lacks."""
    entries = [entry for entry in table.entries if entry.group == group]
    uses = Counter(entry.position for entry in table.entries)
    for entry in entries:
        is_held = entry.kind in ("fixed", "linear")
        if entry.kind == "free":
            # Releasing either of two equal entries gives the same model, so the later is listed.
            others = uses[entry.position] - 1 - (table.owners[entry.position].name == entry.name)
            is_held = others > 0 or priors[entry.position].is_constant
        if is_held:
            yield entry
    written = {name for entry in entries for name in entry.spellings}
    for lhs, op, rhs in _relations(table, entries):
        entry = Entry(lhs=lhs, op=op, rhs=rhs, group=group, name=entry_name(lhs, op, rhs, group))
        if entry.name not in written and table.unused.isdisjoint((entry.source, entry.target)):
            written.update(entry.spellings)
            yield entry


def _relations(table: ParameterTable, entries: list[Entry]) -> Iterator[tuple[str, Operator, str]]:
    """lavaan's choice of what might be added, and paths from covariates to indicators."""
    loaded = {entry.rhs for entry in entries if entry.op == "=~"}
    indicators = [name for name in table.endogenous if name in loaded]
    yield from ((factor, "=~", name) for factor, name in product(table.latent, indicators))
    for names in (table.endogenous, table.latent):
        yield from ((left, "~~", right) for left, right in combinations(names, 2))
    regressed = dict.fromkeys(name for e in entries if e.op == "~" for name in (e.lhs, e.rhs))
    for outcome, predictor in (*permutations(regressed, 2), *product(indicators, table.exogenous)):
        if outcome not in table.exogenous:
            yield outcome, "~", predictor


def _standard_unit(moments: Moments, entry: Entry) -> float:
    """What turns an entry's value into its standardised value."""
    table = moments.table

    def sd(name: str) -> float:
        if entry.is_covariance:
            residual = table.graph.variances[entry.group, name]
            return np.sqrt(moments.values.get(residual.name, [residual.value])[0]) or np.nan
        return np.sqrt(moments.covariance[0, table.index[name], table.index[name]])

    if entry.is_directed:
        return sd(entry.predictor) / sd(entry.outcome)
    return 1 / sd(entry.lhs) / (sd(entry.rhs) if entry.op == "~~" else 1)
