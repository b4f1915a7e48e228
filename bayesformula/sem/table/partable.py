"""The parameter table of a latent or path model: one entry for each of lavaan's rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.sem.table.pairs import Pairs
from bayesformula.syntax import arithmetic
from bayesformula.syntax.lavaan_levels import BETWEEN
from bayesformula.syntax.lavaan_tree import Operator, Setting
from bayesformula.syntax.tree import Node

type Kind = Literal["free", "fixed", "exogenous", "unused", "linear", "near", "derived", "cross"]

WIGGLE = "wiggle_"
"""Before an entry's name, it names the difference from the entry that it is about equal to."""

type Place = tuple[int, str]
"""A group and a variable."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One loading, path, (co)variance or intercept, in one group.

    Its *value* is on lavaan's scale, a variance or a covariance for ``~~``, whatever scale
    its prior is stated on. ``~RF~`` is a (co)variance of the cluster effects, and ``~1``
    has an empty ``rhs``.

    Attributes
    ----------
    group
        Counted from 0.
    level
        At level 2, ``lhs`` and ``rhs`` each have the suffix that its name has once.
    name
        Its column among the draws, unless it is constant.
    kind
        ``"free"``: set by the parameter at ``position``. Equated entries share a position.
        ``"fixed"``: ``value``.
        ``"exogenous"``: ``value``, a sample moment of variables that are conditioned on.
        ``"unused"``: a variance that stands in for a variable that the group's block leaves out.
        ``"linear"``: ``value`` plus each weight in ``terms`` times the value of the
        parameter at that position. Never a (co)variance, and never a function of one.
        ``"near"``: about equal to the owner of the first position in ``terms``. The second
        holds the difference, or for variances the log of the ratio of the SDs. The owner of that
        position has the operator ``wiggle``, and is in no matrix.
        ``"derived"``: the residual variance that makes a factor's total variance 1.
        ``"cross"``: a shrunk cross-loading, which is an effect and not a parameter.
    start
        The user's starting value.
    is_shrunk
        Whether it is a covariance that only ``residual_covariances=True`` frees.
    is_shareable
        Whether ``group_equal`` reaches it. As in lavaan, it leaves predictors' moments alone.
    settings
        What its modifiers in the syntax say, by kind.
    """

    lhs: str
    op: Operator | Literal["wiggle"]
    rhs: str
    group: int = 0
    level: int = 1
    name: str
    label: str = ""
    kind: Kind = "free"
    value: float = 0.0
    position: int = -1
    terms: tuple[tuple[int, float], ...] = ()
    start: float | None = None
    is_shrunk: bool = False
    is_shareable: bool = True
    settings: Mapping[str, Setting] = field(default_factory=dict, compare=False)

    @property
    def is_constant(self) -> bool:
        return self.kind in ("fixed", "exogenous", "unused")

    @property
    def is_zero(self) -> bool:
        return self.kind == "fixed" and self.value == 0

    @property
    def is_variance(self) -> bool:
        return self.op in ("~~", "~RF~") and self.lhs == self.rhs

    @property
    def is_covariance(self) -> bool:
        return self.op in ("~~", "~RF~") and self.lhs != self.rhs

    @property
    def is_threshold(self) -> bool:
        """Its ``rhs`` is then t1, t2 and so on, and no variable."""
        return self.op == "|"

    @property
    def threshold_number(self) -> int:
        """Counted from 1."""
        return int(self.rhs[1:])

    @property
    def is_directed(self) -> bool:
        return self.op in ("=~", "~")

    @property
    def outcome(self) -> str:
        """The variable that a loading, path or intercept acts on."""
        return self.rhs if self.op == "=~" else self.lhs

    @property
    def predictor(self) -> str:
        """The variable that a loading or path starts from."""
        return self.lhs if self.op == "=~" else self.rhs

    @property
    def source(self) -> Place:
        return self.group, self.predictor

    @property
    def target(self) -> Place:
        return self.group, self.outcome

    def other_end(self, place: Place) -> Place:
        return self.source if place == self.target else self.target

    @property
    def spellings(self) -> tuple[str, ...]:
        """Its name, and the other ways to write the same parameter."""
        if self.op == "=~":
            return self.name, entry_name(self.rhs, "~", self.lhs, self.group, self.level)
        if self.is_covariance:
            return self.name, entry_name(self.rhs, self.op, self.lhs, self.group, self.level)
        return (self.name,)


def group_suffix(group: int) -> str:
    return f".g{group + 1}" if group else ""


def entry_name(lhs: str, op: str, rhs: str, group: int, level: int = 1) -> str:
    """Name a value as lavaan does.

    Examples
    --------
    >>> entry_name("f", "=~", "x1", 0), entry_name("x1", "~1", "", 1)
    ('f=~x1', 'x1~1.g2')
    """
    if level == 2:
        lhs, rhs = lhs.removesuffix(BETWEEN), rhs.removesuffix(BETWEEN) + BETWEEN
    return f"{lhs}{op}{rhs}{group_suffix(group)}"


class Graph:
    """Each variable's (residual) variance, and its paths and covariances that are not zero."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.variances: dict[Place, Entry] = {}
        self.incoming: dict[Place, list[Entry]] = defaultdict(list)
        self.outgoing: dict[Place, list[Entry]] = defaultdict(list)
        self.covariances: dict[Place, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.op == "~~" and entry.is_variance:
                self.variances[entry.target] = entry
            elif entry.is_directed and not entry.is_zero:
                self.incoming[entry.target].append(entry)
                self.outgoing[entry.source].append(entry)
            elif entry.op == "~~" and not entry.is_zero:
                self.covariances[entry.source].append(entry)
                self.covariances[entry.target].append(entry)

    def ancestry(self, places: Iterable[Place]) -> dict[Place, list[Place]]:
        """The direct causes of these variables, and of all that lead to them."""
        causes: dict[Place, list[Place]] = {}
        waiting = list(places)
        while waiting:
            if (place := waiting.pop()) not in causes:
                causes[place] = [path.source for path in self.incoming[place]]
                waiting += causes[place]
        return causes


@dataclass(frozen=True, slots=True)
class Marker:
    """A loading that is kept positive, because the likelihood ignores a change of sign.

    Reversing the factors that it orients negates the parameters at ``flipped``,
    among them this marker's ``position`` and no other marker's.
    """

    position: int
    flipped: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Inequality:
    """A constraint that is no plain bound: ``expression``, in labels, must be positive.

    ``linear`` is the same in the names of non-constant entries, where it is linear.
    """

    expression: Node
    linear: arithmetic.Linear | None
    text: str


@dataclass(frozen=True, kw_only=True, eq=False)
class ParameterTable:
    """Every value of a model, and how it follows from the parameters.

    Attributes
    ----------
    endogenous
        The observed variables that the likelihood describes.
    exogenous
        The observed variables that it conditions on.
    groups
        Their labels. A model without groups has the one label ``""``.
    owners
        For each of the first positions in ``theta``, the entry that its prior is stated
        for. A correlation becomes a covariance by its owner's two variances, and the
        entries equated to it take that covariance.
    hyperparameters
        The remaining positions, by name: ``rmse``, ``minor_alpha``, ``cross_scale`` and
        ``cross_alpha``.
    categories
        Each ordinal variable's labels, by the numbers that stand for them in the data. In paths
        and moments, such a variable is its normal latent response.
    definitions
        The ``:=`` lines, each after those that it uses.
    products
        The parts of each product that is not known before its row is, in causal order. One with a
        factor is ``latent``, with no residual. The others are among the ``exogenous`` regressors.
    """

    endogenous: tuple[str, ...]
    exogenous: tuple[str, ...]
    latent: tuple[str, ...]
    groups: tuple[str, ...]
    meanstructure: bool
    minor_pairs: Pairs
    entries: tuple[Entry, ...]
    owners: tuple[Entry, ...]
    hyperparameters: Mapping[str, int]
    markers: tuple[Marker, ...]
    definitions: Mapping[str, Node]
    inequalities: tuple[Inequality, ...]
    categories: Mapping[str, Mapping[float, str]]
    products: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def factor_products(self) -> tuple[str, ...]:
        return tuple(name for name in self.products if name in self.latent)

    @property
    def factors(self) -> tuple[str, ...]:
        """The latent variables that are no products."""
        return tuple(name for name in self.latent if name not in self.products)

    @property
    def given(self) -> tuple[str, ...]:
        """The exogenous variables that are no such products."""
        return tuple(name for name in self.exogenous if name not in self.products)

    @property
    def observed(self) -> tuple[str, ...]:
        return self.endogenous + self.exogenous

    @property
    def variables(self) -> tuple[str, ...]:
        return self.endogenous + self.exogenous + self.latent

    @property
    def width(self) -> int:
        """The number of endogenous variables."""
        return len(self.endogenous)

    @property
    def n_regressors(self) -> int:
        return self.meanstructure + len(self.exogenous)

    @cached_property
    def between(self) -> frozenset[str]:
        """The variables at the second level."""
        return frozenset(entry.lhs for entry in self.entries if entry.level == 2)

    def column(self, name: str) -> str:
        """An observed variable's name in the data."""
        return name.removesuffix(BETWEEN) if name in self.between else name

    @cached_property
    def responses(self) -> tuple[str, ...]:
        """The modelled columns. With two levels, one may be the sum of two endogenous variables."""
        return tuple(dict.fromkeys(map(self.column, self.endogenous)))

    @cached_property
    def summing(self) -> Floats:
        """Responses by endogenous variables, with a 1 for each part."""
        return 1.0 * np.equal.outer(self.responses, list(map(self.column, self.endogenous)))

    @property
    def response_places(self) -> list[int]:
        """Where a sample's rows hold the responses."""
        return self.summing.argmax(axis=1).tolist()

    @cached_property
    def has_clusters(self) -> bool:
        return any(entry.op == "~RF~" for entry in self.entries)

    @cached_property
    def threshold_rows(self) -> Mapping[str, int]:
        """Where each ordinal variable's thresholds start in a list of all a group's."""
        counts = (len(own) - 1 for own in self.categories.values())
        return dict(zip(self.categories, accumulate(counts, initial=0), strict=False))

    @cached_property
    def _thresholds(self) -> Mapping[tuple[Place, str], Entry]:
        return {(entry.target, entry.rhs): entry for entry in self.entries if entry.is_threshold}

    def below(self, threshold: Entry) -> Entry:
        return self._thresholds[threshold.target, f"t{threshold.threshold_number - 1}"]

    @cached_property
    def in_terms(self) -> frozenset[int]:
        """The positions that any entry's ``terms`` hold."""
        return frozenset(position for entry in self.entries for position, _ in entry.terms)

    @cached_property
    def cross(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.kind == "cross")

    @cached_property
    def unused(self) -> frozenset[Place]:
        """The variables that a ``group:`` block leaves out."""
        return frozenset(entry.target for entry in self.entries if entry.kind == "unused")

    @cached_property
    def wiggles(self) -> Mapping[str, Entry]:
        """The entry that each difference is added to."""
        return {WIGGLE + entry.name: entry for entry in self.entries if entry.kind == "near"}

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.entries)

    @cached_property
    def main_graph(self) -> Graph:
        """Without the shrunk cross-loadings."""
        return Graph(entry for entry in self.entries if entry.kind != "cross")

    @cached_property
    def _variances(self) -> Mapping[tuple[str, Place], Entry]:
        return {(entry.op, entry.target): entry for entry in self.entries if entry.is_variance}

    def variances(self, covariance: Entry) -> tuple[Entry, Entry]:
        """The two variances that go with a covariance."""
        op = covariance.op
        return self._variances[op, covariance.target], self._variances[op, covariance.source]

    def hyper(self, theta: Any) -> dict[str, Any]:
        """The hyperparameters by name, from a value for each parameter."""
        return {name: theta[position] for name, position in self.hyperparameters.items()}

    @cached_property
    def index(self) -> Mapping[str, int]:
        """Each variable's place in ``variables``."""
        return {name: place for place, name in enumerate(self.variables)}

    @cached_property
    def labels(self) -> Mapping[str, Entry]:
        """The first entry with each label."""
        labelled: dict[str, Entry] = {}
        for entry in self.entries:
            if entry.label:
                labelled.setdefault(entry.label, entry)
        return labelled

    @cached_property
    def r_squared(self) -> Mapping[str, Entry]:
        """The residual variance of each variable that has one and a predictor, by column name."""
        return {
            f"r2_{entry.lhs}{group_suffix(entry.group)}": entry
            for place, entry in self.graph.variances.items()
            if self.graph.incoming[place] and not entry.is_zero
        }
