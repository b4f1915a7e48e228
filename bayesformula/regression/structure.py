"""A regression as arrays and positions in theta: all that a likelihood needs to know."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.distributions.cox import MSplines
from bayesformula.distributions.families import Family
from bayesformula.distributions.links import Link
from bayesformula.distributions.mixture import Mixture
from bayesformula.errors import SpecificationError, suggestion
from bayesformula.posterior.model import Values
from bayesformula.posterior.ops import Array, Ops
from bayesformula.regression.baseline import Baseline
from bayesformula.regression.curves.curve import Curve
from bayesformula.regression.design import Rows
from bayesformula.regression.design.grouping import GroupRows, Membership
from bayesformula.regression.design.specific import SPECIFIC
from bayesformula.regression.products import Product, Products
from bayesformula.regression.relatedness import Relatedness
from bayesformula.regression.residuals import Residuals
from bayesformula.regression.terms.effect import Effect
from bayesformula.regression.terms.measured import Measurements
from bayesformula.regression.terms.term import Effects, Expansion, Selection, Site, Term
from bayesformula.regression.thresholds import Thresholds

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
"""The codes in ``Response.censoring``."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Response:
    """The left-hand side, a value for each row. An addition that is not given is None.

    Attributes
    ----------
    y
        Categories are numbered from 0. NaN throughout if there is no response.
    categories
        The labels of an ordinal or categorical response, or of a binary one given as text.
    parts
        Rows by categories, under ``cbind()``. ``y`` is then each row's largest.
    set_sizes, sets
        How many thresholds each level of ``thres(gr =)`` has, and each row's place among those
        levels. Without it there is one set, with no name.
    splines
        Those of a baseline hazard.
    is_numeric
        Whether it was given as numbers, and not as logical values or levels.
    weight_scale
        What the data's weights were multiplied by.
    exposure, decisions
        The values of ``rate()``, and those of ``dec()`` as 0 for lower and 1 for upper.
    y_upper
        Where an interval-censored row ends. It starts at ``y``.
    lower, upper
        The bounds of truncation.
    """

    name: str
    y: Floats
    categories: tuple[str, ...] = ()
    parts: Floats | None = None
    set_sizes: Mapping[str, int] = field(default_factory=dict)
    sets: Integers | None = None
    splines: MSplines | None = None
    is_numeric: bool = True
    trials: Floats | None = None
    weights: Floats | None = None
    weight_scale: float = 1.0
    se: Floats | None = None
    exposure: Floats | None = None
    decisions: Floats | None = None
    censoring: Integers | None = None
    y_upper: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None

    def known_values(self, rows: Integers) -> dict[str, Floats]:
        """The additions that enter these rows' distributions as parameters."""
        given = {"se": self.se, "trials": self.trials, "rate": self.exposure, "dec": self.decisions}
        return {name: values[rows] for name, values in given.items() if values is not None}

    def sets_in(self, rows: Integers) -> Integers:
        """These rows' sets of thresholds, or the only one, to broadcast."""
        return np.zeros(1, np.int64) if self.sets is None else self.sets[rows]

    @property
    def values(self) -> Floats:
        """What a row's density is taken at."""
        return self.y if self.parts is None else self.parts

    def with_values(self, values: Floats) -> Self:
        if values.ndim == 1:
            return replace(self, y=values)
        return replace(self, y=values.argmax(axis=1).astype(float), parts=values)

    @property
    def is_absent(self) -> bool:
        return bool(np.isnan(self.y[0]))

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None


@dataclass(frozen=True, slots=True)
class Free:
    """A distributional parameter that is ``theta[position]`` in every row, with no link."""

    position: int


@dataclass(frozen=True, slots=True)
class Fixed:
    """A distributional parameter with a known value, such as ``sigma`` under ``se()``."""

    value: float


@dataclass(frozen=True, slots=True)
class Rest:
    """A mixture's last share: what those at the ``others`` positions in theta leave of one."""

    others: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Predictor:
    """A distributional parameter with a formula.

    ``Structure.linear_predictor`` gives its value on the scale of ``link``.

    Attributes
    ----------
    formula
        Whose formula it follows: its own, or ``mu``'s for a category without one.
    columns, design
        The population-level columns, uncentred. The intercept is among them only under
        ``0 + Intercept``.
    means
        Zero under ``0 + ...``.
    cuts
        An ordinal ``mu`` has thresholds in place of an intercept. The predictor is subtracted
        from them.
    terms
        Smooths and the like, in the order written.
    curve
        A non-linear ``mu`` has this in place of columns and terms.
    """

    link: Link
    formula: str = "mu"
    columns: tuple[str, ...]
    design: Floats
    means: Floats
    offset: Floats | None
    coefficients: tuple[int, ...]
    intercept: int | None
    cuts: Thresholds | None = None
    terms: Mapping[Site, Term] = field(default_factory=dict)
    curve: Curve | None = None

    @property
    def thresholds(self) -> tuple[int, ...]:
        """The positions that all move together if the predictor's zero does."""
        return sum(self.cuts.levels, ()) if self.cuts else ()

    def at_means(self, ops: Ops, theta: Array) -> Array:
        """What centring its columns takes from it."""
        return ops.linear(self.means[None], theta[list(self.coefficients)])[0]

    def on(self, rows: Rows) -> Self:
        """The same on other rows."""
        matrix = rows.matrices[self.formula]
        return replace(
            self,
            design=matrix[:, matrix.shape[1] - len(self.columns) :],
            offset=rows.offsets[self.formula],
            terms={site: site.build(rows.evaluator) for site in self.terms},
            curve=self.curve and Curve.of(self.curve.expression, rows.evaluator),
        )

    def with_columns(self, design: Floats, coefficients: Sequence[int]) -> Self:
        """With further columns, which are not centred."""
        return replace(
            self,
            design=np.hstack([self.design, design]),
            means=np.append(self.means, np.zeros(len(coefficients))),
            coefficients=(*self.coefficients, *coefficients),
        )

    @property
    def products(self) -> Mapping[str, Product]:
        return next((t.by_name for t in self.terms.values() if isinstance(t, Products)), {})

    def unpenalised(self) -> Self:
        """Without its terms, but with their population-level columns, or stand-ins, as its own."""
        found = replace(self, terms={})
        for product in self.products.values():
            found = found.with_columns(product.typical()[:, None], [product.coefficient])
        for term in self.terms.values():
            if isinstance(term, Expansion):
                found = found.with_columns(term.columns, term.coefficients)
        return found


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class GroupColumn:
    """One coefficient that varies by level.

    Attributes
    ----------
    dpar
        The key in ``Structure.dpars`` of the predictor that it is added to.
    values
        What it multiplies in each row, uncentred.
    source
        Its term's position among the design's group terms, and its column in that term.
    sd
        The position of its standard deviation in theta.
    effect, place
        Its draws are ``effects[effect][:, :, place]``, draws by levels.
    is_product
        Whether it also multiplies the unknowns of its predictor's product of the same name.
    by_member
        Under ``mmc()``, what else it multiplies, as members by rows.
    stratum
        Under ``by=``, what follows its label, such as ``":Trt1"``.
    """

    dpar: str
    coef: str
    values: Floats
    source: tuple[int, int] = (0, 0)
    sd: int
    effect: str
    place: int
    is_product: bool = False
    by_member: Floats | None = None
    stratum: str = ""

    @property
    def key(self) -> tuple[str, int, str]:
        return self.effect, self.place, self.stratum


@dataclass(frozen=True, slots=True, eq=False)
class Stratum:
    """The ``places``, among all of a factor's ``levels``, that have one value of ``by``."""

    number: int
    levels: tuple[str, ...]
    places: Integers


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class GroupBlock:
    """Coefficients that are jointly normal about zero, by default independently for each level.

    Blocks with the same ``grouping`` differ only in their columns, correlations and ``df``.

    Attributes
    ----------
    index
        Each row's place in ``levels``. With a ``membership`` it serves only for guesses, and
        ``entries`` has the rows' true effects.
    variant
        The options of ``gr()`` or ``mm()`` as text.
    df
        For Student t effects, the position of their degrees of freedom.
    correlations
        Positions in theta, in the order of ``numpy.tril_indices(len(columns), -1)``.
        Empty if the columns are uncorrelated.
    """

    factor: str
    levels: tuple[str, ...]
    index: Integers
    columns: tuple[GroupColumn, ...]
    correlations: tuple[int, ...] = ()
    variant: str = ""
    membership: Membership | None = None
    stratum: Stratum | None = None
    related: Relatedness | None = None
    df: int | None = None

    @property
    def grouping(self) -> tuple[str, str, str]:
        return self.factor, self.variant, self.columns[0].stratum

    @property
    def is_plain(self) -> bool:
        """Whether each row has one level, and the levels are independent and normal."""
        return self.membership is None and self.related is None and self.df is None

    @property
    def all_levels(self) -> tuple[str, ...]:
        """The factor's, with those of any other strata."""
        return self.stratum.levels if self.stratum else self.levels

    @property
    def places(self) -> Selection:
        """Those of its own levels among ``all_levels``."""
        return self.stratum.places if self.stratum else slice(None)

    @property
    def members(self) -> Integers:
        """The levels of each row, as members by rows."""
        return self.membership.levels if self.membership else self.index[None]

    def entries(self, column: GroupColumn, rows: Selection = slice(None)) -> Membership:
        """Which of a column's effects some rows add, and times what."""
        weights = column.values[None, rows]
        for factor in (self.membership and self.membership.weights, column.by_member):
            weights = weights if factor is None else weights * factor[:, rows]
        return Membership(self.members[:, rows], weights)

    def on(self, rows: GroupRows) -> Self:
        """With the levels of some rows, where any new ones follow its own."""
        if self.stratum is None:
            return replace(self, index=rows.index, membership=rows.membership)
        new = len(self.all_levels) + np.arange(len(rows.new_levels))
        places = np.zeros(len(self.all_levels) + len(new), np.int64)
        places[np.append(self.stratum.places, new)] = np.arange(len(self.levels) + len(new))
        index, is_inside = places[rows.index], np.asarray(rows.strata) == self.stratum.number
        return replace(self, index=index, membership=Membership(index[None], 1.0 * is_inside[None]))

    def in_rows(self, rows: Integers) -> Self:
        columns = tuple(
            replace(
                each,
                values=each.values[rows],
                by_member=None if each.by_member is None else each.by_member[:, rows],
            )
            for each in self.columns
        )
        levels, weights = self.membership or (None, None)
        membership = (
            None
            if levels is None or weights is None
            else Membership(levels[:, rows], weights[:, rows])
        )
        return replace(self, index=self.index[rows], columns=columns, membership=membership)

    def draw_new(
        self, theta: Floats, values: Values, labels: Sequence[str], rng: np.random.Generator
    ) -> Floats:
        """The effects of new levels given the fitted ones', as columns by levels by draws."""
        if self.related is None or not labels:
            return replace(self.effect, among=None).draw(theta, rng, len(labels))
        slopes, rest = self.related.extension(labels)
        drawn = replace(self.effect, among=rest).draw(theta, rng, len(labels))
        return drawn + slopes @ self.draws_in(values).T

    @property
    def effect(self) -> Effect:
        """One level's coefficients."""
        size, sds = len(self.columns), [column.sd for column in self.columns]
        rows, columns = np.tril_indices(size, -1)
        cells = np.zeros((size, size), np.int64)
        cells[rows, columns] = cells[columns, rows] = np.arange(len(rows)) + 1

        def correlations(ops: Ops, theta: Array) -> Array:
            unit = np.eye(len(rows) + 1)
            values = ops.linear(unit[:, 1:], theta[list(self.correlations)], unit[0])
            return values[cells]

        return Effect(
            f"of {self.factor}",
            size,
            lambda _, theta: theta[sds],
            correlations if self.correlations else None,
            among=self.related.root if self.related else None,
            df=self.df,
        )

    def draws_in(self, effects: Values) -> Floats:
        """This block's part of the named effects, as draws by levels by columns."""
        columns = [effects[each.effect][:, self.places, each.place] for each in self.columns]
        return np.stack(columns, axis=2)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Structure:
    """How theta and the group effects give each row's distribution.

    ``dpars`` follows the family's order, so ``mu`` is first. A categorical response has,
    in place of ``mu``, one predictor with the identity link for each category but the first.
    Under ``cs()``, ``mu[1]``, ``mu[2]`` and so on are added to ``mu`` at each threshold in turn.
    The parameters of a non-linear ``mu`` come last, each a predictor with no link or centring.
    """

    family: Family
    response: Response
    dpars: Mapping[str, Free | Fixed | Rest | Predictor]
    groups: tuple[GroupBlock, ...]
    has_weights: bool = False
    """Whether some coefficients stand for a smooth's weights, and so could fit single rows."""
    residuals: Residuals | None = None
    """How the rows correlate given their predictors, if they do."""
    baseline: Baseline | None = None

    @property
    def rows(self) -> int:
        return len(self.response.y)

    @property
    def is_inflated(self) -> Booleans:
        """The rows at a value that has a probability of its own, such as a hurdle's zeros."""
        atoms = {"zi": [0], "hu": [0], "zoi": [0, 1]}
        names = (dpar.name for dpar in self.family.definition.dpars)
        return np.isin(self.response.y, [y for name in names for y in atoms.get(name, ())])

    @property
    def predictors(self) -> dict[str, Predictor]:
        return {name: dpar for name, dpar in self.dpars.items() if isinstance(dpar, Predictor)}

    @property
    def group_columns(self) -> list[GroupColumn]:
        return [column for block in self.groups for column in block.columns]

    def with_predictors(self, predictors: Mapping[str, Predictor]) -> Self:
        return replace(self, dpars={**self.dpars, **predictors})

    def with_group_columns(self, change: Callable[[GroupColumn], GroupColumn]) -> Self:
        groups = tuple(replace(b, columns=tuple(map(change, b.columns))) for b in self.groups)
        return replace(self, groups=groups)

    @property
    def logits(self) -> list[str]:
        """The predictors that a categorical response has in place of ``mu``."""
        others = {dpar.name for dpar in self.family.definition.dpars}
        return [] if "mu" in self.dpars else [name for name in self.dpars if name not in others]

    @property
    def specific(self) -> dict[str, Predictor]:
        """The predictors of ``cs()``, one for each threshold."""
        return {name: each for name, each in self.predictors.items() if each.formula == SPECIFIC}

    @property
    def cuts(self) -> Thresholds | None:
        return mu.cuts if isinstance(mu := self.dpars.get("mu"), Predictor) else None

    @property
    def on_latent_scale(self) -> list[int]:
        """The positions, beside ``mu``'s own, that an ordinal response has in its units."""
        specific = [k for each in self.specific.values() for k in each.coefficients]
        return [*(self.cuts.places if self.cuts else ()), *specific]

    @property
    def curve(self) -> Curve | None:
        return mu.curve if isinstance(mu := self.dpars.get("mu"), Predictor) else None

    @property
    def nlpars(self) -> dict[str, Predictor]:
        names = self.curve.nlpars if self.curve else ()
        return {name: each for name, each in self.predictors.items() if name in names}

    def without_curve(self) -> Self:
        """The family's own parameters, for a caller that has the value of ``mu``."""
        if not self.curve:
            return self
        dpars = {name: each for name, each in self.dpars.items() if name not in self.curve.nlpars}
        return replace(self, dpars=dpars | {"mu": replace(self.predictors["mu"], curve=None)})

    @property
    def terms(self) -> dict[Site, Term]:
        return {s: term for each in self.predictors.values() for s, term in each.terms.items()}

    @property
    def effects(self) -> list[Effect]:
        """Those of ``terms``."""
        return list(dict.fromkeys(e for term in self.terms.values() for e in term.effects))

    @property
    def measurements(self) -> list[Measurements]:
        """Those of the predictors in ``me()``."""
        return list(dict.fromkeys(m for site in self.terms for m in site.measurements.values()))

    def with_terms(self, kind: type[Term]) -> Self:
        """Without those of any other kind."""
        predictors = {
            name: replace(each, terms={s: t for s, t in each.terms.items() if isinstance(t, kind)})
            for name, each in self.predictors.items()
        }
        return self.with_predictors(predictors)

    @property
    def hyperparameters(self) -> list[int]:
        return [position for site in self.terms for position in site.hyperparameters]

    def effect_counts(self) -> list[tuple[Effect, int]]:
        """Each block's effect with its number of levels, and then each of ``effects`` once."""
        blocks = [(block.effect, len(block.levels)) for block in self.groups]
        return blocks + [(effect, 1) for effect in self.effects]

    def unpenalised(self) -> Self:
        def known(column: GroupColumn) -> GroupColumn:
            if not column.is_product:
                return column
            product = self.predictors[column.dpar].products[column.coef]
            return replace(column, values=product.typical(), is_product=False)

        predictors = {name: each.unpenalised() for name, each in self.predictors.items()}
        return self.with_predictors(predictors).with_group_columns(known)

    def linear_predictor(
        self, ops: Ops, dpar: str, theta: Array, effects: Effects, rows: Selection = slice(None)
    ) -> Array:
        """A predictor in some rows, before any thresholds."""
        predictor = self.predictors[dpar]
        if curve := predictor.curve:
            nlpars = {n: self.linear_predictor(ops, n, theta, effects, rows) for n in curve.nlpars}
            return curve.value(ops, nlpars, rows)
        design, places = predictor.design[rows] - predictor.means, list(predictor.coefficients)
        if predictor.intercept is not None:
            design = np.column_stack([np.ones(len(design)), design])
            places.insert(0, predictor.intercept)
        offset = None if predictor.offset is None else predictor.offset[rows]
        eta = ops.linear(design, theta[places], offset)
        for block in self.groups:
            for column in block.columns:
                if column.dpar != dpar:
                    continue
                varying = effects[column.key]
                for index, values in zip(*block.entries(column, rows), strict=True):
                    if column.is_product:
                        zeros = ops.known(np.zeros(len(design)), theta)
                        slope = ops.plus_indexed(zeros, varying, index, values)
                        product = predictor.products[column.coef]
                        eta = ops.add(eta, product.times(ops, slope, theta, effects, rows))
                    else:
                        eta = ops.plus_indexed(eta, varying, index, values)
        for term in predictor.terms.values():
            eta = ops.add(eta, term.value(ops, theta, effects, rows))
        return eta

    @property
    def shares(self) -> list[str]:
        """A mixture's ``theta1``, ``theta2`` and so on."""
        return self.family.numbered("theta") if isinstance(self.family, Mixture) else []

    def require_parameter(self, dpar: str) -> None:
        """Refuse a name that a user's ``dpar=`` cannot take."""
        if dpar == "mu" and self.shares:
            raise SpecificationError(
                "A mixture has no one mu, and no one link. Name a component's, as in dpar='mu1'."
            )
        if dpar not in (known := dict.fromkeys(["mu"] * (not self.shares) + [*self.dpars])):
            hint = suggestion(str(dpar), known, "parameters")
            raise SpecificationError(f"The model has no parameter {dpar!r}. {hint}")

    def formulas_of(self, dpar: str) -> list[str]:
        """The formulas that a parameter follows. A categorical ``mu`` follows them all."""
        predictors = self.predictors
        names = [dpar] if dpar in self.dpars else self.logits
        names += self.shares if dpar in self.shares else ()
        names += self.nlpars if dpar == "mu" else ()
        return list(dict.fromkeys(predictors[name].formula for name in names if name in predictors))

    def named_effects(self, draws: Sequence[Floats]) -> Values:
        """Name an array for each of ``effect_counts``, draws by count by size, as brms does."""
        parts: dict[str, dict[int, Floats]] = {}
        for block, array in zip(self.groups, draws, strict=False):
            for number, column in enumerate(block.columns):
                columns = parts.setdefault(column.effect, {})
                if column.place not in columns:
                    columns[column.place] = np.empty((len(array), len(block.all_levels)))
                columns[column.place][:, block.places] = array[:, :, number]
        others = zip(self.effects, draws[len(self.groups) :], strict=True)
        return {
            name: np.stack([columns[place] for place in sorted(columns)], axis=2)
            for name, columns in parts.items()
        } | {effect.name: array[:, 0] for effect, array in others}

    def unnamed_effects(self, effects: Values) -> list[Floats]:
        """Invert ``named_effects``."""
        blocks = [block.draws_in(effects) for block in self.groups]
        return blocks + [effects[effect.name][:, None] for effect in self.effects]
