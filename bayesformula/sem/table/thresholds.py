"""What keeps each ordinal variable's thresholds in order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from bayesformula.sem.table.partable import Entry, ParameterTable, Place
from bayesformula.syntax.arithmetic import difference, names
from bayesformula.syntax.lavaan_tree import Constraint
from bayesformula.syntax.span import Span
from bayesformula.syntax.tree import name_node


def thresholds_of(entries: Iterable[Entry]) -> dict[Place, list[Entry]]:
    """Each ordinal variable's, from the lowest."""
    found = defaultdict(list)
    for entry in entries:
        if entry.is_threshold:
            found[entry.target].append(entry)
    return {place: sorted(own, key=lambda e: e.threshold_number) for place, own in found.items()}


def rising(entries: Sequence[Entry]) -> dict[Place, tuple[int, ...]]:
    """The positions of each variable's free thresholds, unless an earlier variable has them."""
    found, taken = {}, set[int]()
    for place, own in thresholds_of(entries).items():
        free = dict.fromkeys(entry.position for entry in own if entry.kind == "free")
        if positions := tuple(k for k in free if k not in taken):
            found[place] = positions
            taken.update(positions)
    return found


def with_gaps(table: ParameterTable) -> set[int]:
    """The positions whose priors may be on their gaps from the thresholds below.

    A variable's thresholds must be free and unconstrained, and shared as a whole or not at all.
    """
    named = {node.text for each in table.inequalities for node in names(each.expression)}
    others = {-1, *table.in_terms}
    others |= {e.position for e in table.entries if not e.is_threshold or named & {e.name, e.label}}
    sets = {tuple(e.position for e in own) for own in thresholds_of(table.entries).values()}
    others |= {k for k, count in Counter(chain(*sets)).items() if count > 1}
    return {k for positions in sets if others.isdisjoint(positions) for k in positions[1:]}


def order_constraints(entries: Sequence[Entry]) -> Iterator[Constraint]:
    """For the neighbours that ``rising`` leaves out, as one is fixed or only partly shared."""
    met = {pair for positions in rising(entries).values() for pair in pairwise(positions)}
    for own in thresholds_of(entries).values():
        for low, high in pairwise(own):
            if not (low.kind == high.kind == "free" and (low.position, high.position) in met):
                span = Span(text := f"{low.name} < {high.name}", 0, len(text))
                gap = difference(name_node(high.name, span), name_node(low.name, span))
                yield Constraint(gap, False, span)
