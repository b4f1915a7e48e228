"""From a design and a family to the list of parameters, under brms's names."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import numpy as np

from bayesformula import limits
from bayesformula.collation import english_key
from bayesformula.distributions.definition import Dpar
from bayesformula.distributions.families import Family
from bayesformula.distributions.links import IDENTITY, Link
from bayesformula.distributions.mixture import Mixture
from bayesformula.errors import (
    LimitError,
    SpecificationError,
    UnsupportedError,
    suggestion,
)
from bayesformula.priors.parameters import Address, CorrelationBlock, OrderedBlock, Parameter
from bayesformula.regression.baseline import Baseline
from bayesformula.regression.checks.fixed import fixed_value, require_possible
from bayesformula.regression.components import declare_shares, equated, ordered_intercepts
from bayesformula.regression.curves.curve import Curve
from bayesformula.regression.design import Design, GroupRows
from bayesformula.regression.design.grouping import GroupTerm
from bayesformula.regression.design.specific import SPECIFIC
from bayesformula.regression.expressions.values import Call
from bayesformula.regression.naming import (
    check_names,
    column_label,
    placed,
    prefixed,
    table_dpar,
    uncentred_names,
)
from bayesformula.regression.pairs import pair_parameters
from bayesformula.regression.products import ProductSite
from bayesformula.regression.relatedness import Relatedness
from bayesformula.regression.residuals import RESIDUALS, Residuals
from bayesformula.regression.residuals.series import arguments
from bayesformula.regression.structure import (
    Fixed,
    Free,
    GroupBlock,
    GroupColumn,
    Predictor,
    Response,
    Rest,
    Stratum,
    Structure,
)
from bayesformula.regression.terms import TERMS, UNKNOWNS
from bayesformula.regression.terms.measured import Measurements
from bayesformula.regression.terms.term import Expansion, Site
from bayesformula.regression.thresholds import Thresholds, declare_thresholds
from bayesformula.syntax.tree import Node

WEIGHTED_UNKNOWNS = (
    "A row's true value would be fitted to its response as if that were seen several times, "
    "which biases the slope. Leave out the weights, or repeat the rows that they count."
)


@dataclass(frozen=True, slots=True)
class Layout:
    """The parameters, and what the likelihood makes of them."""

    parameters: tuple[Parameter, ...]
    blocks: tuple[CorrelationBlock | OrderedBlock, ...]
    structure: Structure


def lay_out(design: Design, family: Family, response: Response) -> Layout:
    """Number the coefficients, then the group terms' parameters, then the family's others."""
    builder = _Builder(design, family, response)
    links = builder.links()
    predictors = {name: builder.predictor(name, link) for name, link in links.items()}
    predictors |= (specific := builder.specific(predictors))
    groups = tuple(builder.groups(predictors))
    residuals = builder.residuals()
    others = {dpar.name: dpar for dpar in family.definition.dpars}
    known = {**builder.shares(predictors), **predictors}
    dpars: dict[str, Free | Fixed | Rest | Predictor] = {
        name: known.get(name) or builder.constant(others[name])
        for name in [*builder.main, *others, *specific, *builder.nlpars]
    }
    baseline = Baseline.declared(response.splines, builder.add) if response.splines else None
    if not builder.parameters:
        raise SpecificationError("The model has no parameters. Add a term or keep the intercept.")
    structure = Structure(
        family=family,
        response=response,
        dpars=dpars,
        groups=groups,
        residuals=residuals,
        baseline=baseline,
    )
    if ordered := ordered_intercepts(structure):
        builder.blocks.append(OrderedBlock(ordered))
    if structure.shares and (measured := design.plan.measured):
        raise UnsupportedError(measured[0].span.pointing("me() does not go with a mixture."))
    if response.weights is not None and (response.weights != 1).any():
        for each in (each for each in structure.measurements if not each.group):
            problem = "me() without gr= does not go with weights()."
            raise UnsupportedError(each.nodes[0].span.pointing(problem, WEIGHTED_UNKNOWNS))
    require_possible(structure, design.fitted.index)
    names = [p.name for p in builder.parameters] + [e.name for e in structure.effects]
    check_names([*names, *uncentred_names(structure)])
    if (count := sum(e.size for e in structure.with_terms(Expansion).effects)) > limits.PENALISED:
        raise LimitError(
            f"The smooths and Gaussian processes have {count:,} effects, and the limit is "
            f"{limits.PENALISED:,}. Lower k=, or use by= with fewer levels."
        )
    return Layout(tuple(builder.parameters), tuple(builder.blocks), structure)


def smallest_response(response: Response) -> float:
    """``min_Y``, which bounds nothing where there is no response."""
    return inf if np.isnan(least := response.y.min()) else float(least)


class _Builder:
    def __init__(self, design: Design, family: Family, response: Response) -> None:
        self.design, self.family, self.response = design, family, response
        self.definition = family.definition
        self.parameters: list[Parameter] = []
        self.blocks: list[CorrelationBlock | OrderedBlock] = []
        # The formulas share any parameter that their unknowns declare under one name.
        self.unknowns: dict[str, int] = {}
        self.main = family.numbered("mu") if isinstance(family, Mixture) else ["mu"]
        if self.definition.kind == "categorical":
            self.main = [f"mu{''.join(filter(str.isalnum, c))}" for c in response.categories[1:]]
            check_names(self.main)
        formula = design.formula
        used = formula.expression.nlpars if formula.expression else ()
        self.nlpars = [name for name in formula.parsed.parameters if name in used]

    def add(self, parameter: Parameter) -> int:
        if len(self.parameters) >= limits.PARAMETERS:
            raise LimitError(
                f"The model has more parameters than the limit of {limits.PARAMETERS:,}. Use "
                "fewer terms or categories, or move a factor with many levels into (1 | factor)."
            )
        self.parameters.append(replace(parameter, address=placed(parameter.address, self.nlpars)))
        return len(self.parameters) - 1

    def links(self) -> dict[str, Link]:
        """The link of each distributional parameter that has a formula."""
        main_link = IDENTITY if self.definition.kind == "categorical" else self.family.link
        links = dict.fromkeys(self.main, main_link)
        dpars = (dpar for dpar in self.definition.dpars if dpar.prior or not dpar.is_fixed)
        links |= (others := {dpar.name: self.family.link_of(dpar) for dpar in dpars})
        for name, node in self.design.formula.parsed.settings.items():
            if name not in others.keys() - self.main or (name == "sigma" and self._has_only_se()):
                problem = f"This {self.family.name} model has no parameter {name!r} to fix."
                raise node.error(problem, suggestion(name, others.keys() - {name}, "parameters"))
        formulas = self.design.formula.parsed.parameters
        for name in self.nlpars:
            if name in links:
                problem = f"{name!r} is a parameter of the family {self.family.name}."
                raise formulas[name].error(problem, "Give the non-linear one another name.")
        links |= dict.fromkeys(self.nlpars, IDENTITY)
        for name, node in formulas.items():
            if name not in links:
                problem = f"The family {self.family.name} has no parameter {name!r}"
                problem += ", and the expression does not use it." if self.nlpars else "."
                raise node.error(problem, suggestion(name, links, "parameters"))
            if name == "sigma" and self._has_only_se():
                problem = "se() takes the place of sigma, which therefore cannot have a formula."
                raise node.error(problem, "To have both, write se(..., sigma=TRUE).")
        return {name: links[name] for name in links if name in self.main or name in formulas}

    def predictor(self, dpar: str, link: Link) -> Predictor:
        source = dpar if dpar in self.design.encodings else "mu"
        encoding, matrix = self.design.encodings[source], self.design.fitted.matrices[source]
        where, units = table_dpar(dpar), self._units(dpar)
        intercept, cuts = None, None
        curve = self._curve() if source == "mu" else None
        is_centred = encoding.intercept and dpar not in self.nlpars
        if dpar == "mu" and self.definition.kind == "ordinal":
            cuts = self._thresholds(encoding.starts_with_ones or bool(curve), units)
        elif is_centred:
            name, address = f"Intercept_{where}".rstrip("_"), Address("Intercept", dpar=where)
            intercept = self.add(Parameter(name=name, address=address, link=units))
        first = int(is_centred or bool(cuts))
        coefficients = tuple(
            self.add(
                Parameter(
                    name=f"b_{prefixed(dpar, encoding.names[k])}",
                    address=Address("b", encoding.names[k], dpar=where),
                    aliases=tuple(encoding.aliases[k]),
                    link=units,
                    is_effect=bool(encoding.is_effect[k]),
                )
            )
            for k in range(first, len(encoding.names))
        )
        design, calls = matrix[:, first:], self.design.plan.sides[source].calls
        centres = self.design.centres[source][first:]
        sites = [Site(TERMS[node.value], node, where, units, self.add) for node in calls]
        if products := self.design.products.get(source):
            node = products.terms[0].unknowns[0]
            site = partial(
                ProductSite,
                encoding=products,
                measurements=self._measurements,
                _positions=self.unknowns,
            )
            sites.insert(0, site(UNKNOWNS[node.value], node, where, units, self.add))
        return Predictor(
            link=link,
            formula=source,
            columns=tuple(encoding.names[first:]),
            design=design,
            means=centres if is_centred else np.zeros_like(centres),
            offset=self.design.fitted.offsets[source],
            coefficients=coefficients,
            intercept=intercept,
            cuts=cuts,
            terms={site: site.build(self.design.fitted.evaluator) for site in sites},
            curve=curve,
        )

    def specific(self, predictors: Mapping[str, Predictor]) -> dict[str, Predictor]:
        """What ``cs()`` adds at each threshold."""
        if (encoding := self.design.encodings.get(SPECIFIC)) is None:
            return {}
        call = next(n for n in self.design.formula.parsed.sides["mu"].walk() if n.is_call("cs"))
        if not (cuts := predictors["mu"].cuts if "mu" in predictors else None):
            raise call.error(
                f"cs() gives an effect for each threshold, and the family {self.family.name} has "
                "no thresholds.",
                "Use acat, sratio, cratio or cumulative.",
            )
        if self.response.sets is not None:
            raise UnsupportedError(call.span.pointing("cs() does not go with thres(gr =)."))
        steps = range(1, len(self.response.categories))
        like = Parameter(name="", address=Address("b"), link=self._units("mu"), is_effect=True)
        places = [
            [
                self.add(replace(like, name=f"bcs_{c}[{k}]", address=Address("b", c), aliases=own))
                for k in steps
            ]
            for c, own in zip(encoding.names[1:], encoding.aliases[1:], strict=True)
        ]
        # Centring moves each threshold by its own amount, which evenly spaced ones cannot absorb.
        is_centred = self.design.encodings["mu"].intercept and not cuts.gaps
        return {
            f"mu[{k}]": Predictor(
                link=IDENTITY,
                formula=SPECIFIC,
                columns=encoding.names[1:],
                design=self.design.fitted.matrices[SPECIFIC][:, 1:],
                means=self.design.centres[SPECIFIC][1:] * is_centred,
                offset=None,
                coefficients=tuple(own[k - 1] for own in places),
                intercept=None,
            )
            for k in steps
        }

    @cached_property
    def _measurements(self) -> dict[Node, Measurements]:
        design = self.design
        given = design.plan.measured, design.fitted.evaluator, self.add
        sets = list(Measurements.declared(*given, mecor=design.formula.mecor))
        self.blocks += [
            CorrelationBlock(len(m.sds), m.correlations) for m in sets if m.correlations
        ]
        return {node: each for each in sets for node in each.nodes}

    def _curve(self) -> Curve | None:
        if (expression := self.design.formula.expression) is None:
            return None
        if self.main != ["mu"]:
            raise UnsupportedError(
                f"Non-linear formulas are not supported with the family {self.family.name}, "
                "which has a predictor for each category or component."
            )
        curve = Curve.of(expression, self.design.fitted.evaluator)
        curve.require_divisors(self.design.fitted.evaluator)
        return curve

    def shares(self, predictors: Container[str]) -> Mapping[str, Free | Fixed | Rest]:
        if not isinstance(self.family, Mixture):
            return {}
        return declare_shares(
            self.family, predictors, self.design.formula.parsed.settings, self.add
        )

    def constant(self, dpar: Dpar) -> Free | Fixed:
        """A distributional parameter without a formula."""
        if dpar.name == "sigma" and self._has_only_se():
            return Fixed(0.0)
        if setting := self.design.formula.parsed.settings.get(dpar.name):
            if setting.children[1].kind == "name":
                return equated(self.family, setting, self.parameters)
            return fixed_value(dpar, self.definition.ranges[dpar.name], setting)
        if dpar.is_fixed:
            return Fixed(dpar.typical)
        upper = smallest_response(self.response) if dpar.upper == "min_Y" else dpar.upper
        family, own = self.family.owner(dpar.name)
        parameter = Parameter(
            name=dpar.name,
            address=Address(dpar.name),
            lower=dpar.lower,
            upper=upper,
            link="log" if own == "sigma" and family.definition.on_log_scale else "identity",
        )
        return Free(self.add(parameter))

    def groups(self, predictors: dict[str, Predictor]) -> Iterator[GroupBlock]:
        """A block for each term, or for all the terms that share an ID."""
        joined: dict[object, list[tuple[str, GroupRows]]] = {}
        for dpar, predictor in predictors.items():
            for rows in self.design.fitted.groups:
                if rows.term.dpar == predictor.formula:
                    key = (rows.term.group, rows.term.id or (table_dpar(dpar), rows.position))
                    joined.setdefault(key, []).append((dpar, rows))
        places: Counter[str] = Counter()
        for members in sorted(joined.values(), key=lambda m: english_key(m[0][1].term.group)):
            term, df = (first := members[0][1]).term, None
            is_correlated = all(rows.term.correlated for _, rows in members)
            if "dist" in term.options:
                address = Address("df", group=term.group)
                if any(parameter.address == address for parameter in self.parameters):
                    raise UnsupportedError(
                        f'gr({term.group}, dist = "student") can be in only one set of effects, '
                        "but each term, formula and component of a mixture has its own. Join them "
                        f'by an id, as in (1 | p | gr({term.group}, dist = "student")), or keep '
                        "dist in one."
                    )
                df = self.add(Parameter(name=f"df_{term.group}", address=address, lower=1))
            related, before = self._related(term), places.copy()
            for label, stratum in _strata(term):
                # Every stratum's columns have the same places.
                places = before.copy()
                columns = tuple(self._columns(members, places, label))
                yield GroupBlock(
                    factor=term.group,
                    levels=tuple(term.levels[k] for k in stratum.places)
                    if stratum
                    else term.levels,
                    index=first.index,
                    columns=columns,
                    correlations=self._correlations(term.group, columns) if is_correlated else (),
                    variant=term.variant,
                    stratum=stratum,
                    related=related,
                    df=df,
                ).on(first)

    def _related(self, term: GroupTerm) -> Relatedness | None:
        if "cov" not in term.options:
            return None
        name = term.options["cov"].value
        matrix = self.design.formula.with_data2(None).data2[name]
        return Relatedness.of(name, matrix, term.group, term.levels)

    def residuals(self) -> Residuals | None:
        if (node := self.design.plan.residuals) is None:
            return None
        parsed, fitted = self.design.formula.parsed, self.design.fitted

        def refusal(what: str, hint: str = "") -> UnsupportedError:
            return UnsupportedError(
                node.span.pointing(f"{node.value}() does not go with {what}.", hint)
            )

        if self.family.name not in ("gaussian", "student") or not self.family.is_built_in:
            raise refusal(
                f"the family {self.family.name}, only with gaussian and student",
                'Transform the response, or use group terms or gp(time, cov = "exponential").',
            )
        for name in parsed.additions:
            raise refusal(f"{name}()")
        if "nu" in parsed.parameters:
            raise refusal("a formula for nu")
        call = Call(node, arguments(node), fitted.evaluator)
        found = RESIDUALS[node.value](call, self.design.data, fitted.complete, self.add)
        self.blocks += found.blocks
        return found

    def _columns(
        self, members: list[tuple[str, GroupRows]], places: Counter[str], stratum: str
    ) -> Iterator[GroupColumn]:
        cells = [(dpar, rows, k) for dpar, rows in members for k in range(len(rows.term.names))]
        # Under cs(), a coefficient's thresholds come together.
        cells.sort(key=lambda cell: cell[2] + 1 if cell[1].term.dpar == SPECIFIC else 0)
        for dpar, rows, number in cells:
            factor, where = rows.term.group, table_dpar(dpar)
            effect = f"r_{factor}__{dpar}" if where else f"r_{factor}"
            coef = rows.term.names[number] + ("" if where else dpar.removeprefix("mu"))
            name = f"sd_{factor}__{prefixed(dpar, coef)}{stratum}"
            address = Address("sd", coef, factor, dpar=where)
            yield GroupColumn(
                dpar=dpar,
                coef=coef,
                values=rows.matrix[:, number],
                source=(rows.position, number),
                sd=self.add(Parameter(name=name, address=address, lower=0, link=self._units(dpar))),
                effect=effect,
                place=places[effect],
                is_product=coef in rows.term.products,
                by_member=rows.by_member.get(number),
                stratum=stratum,
            )
            places[effect] += 1

    def _correlations(self, factor: str, columns: tuple[GroupColumn, ...]) -> tuple[int, ...]:
        address, labels = Address("cor", group=factor), list(map(column_label, columns))
        members = tuple(map(self.add, pair_parameters(f"cor_{factor}", address, labels)))
        if members:
            self.blocks.append(CorrelationBlock(len(columns), members))
        return members

    def _thresholds(self, has_intercept: bool, units: str) -> Thresholds:
        if not has_intercept:
            raise self.design.formula.parsed.response.error(
                "An ordinal model cannot do without its intercept, which gives the thresholds.",
                "Leave out the 0 or the -1. For uncentred thresholds, start with 0 + Intercept.",
            )
        sizes, is_even = self.response.set_sizes, self.family.is_equidistant
        if is_even and min(sizes.values()) < 2:
            raise SpecificationError(
                "Equidistant thresholds need three or more categories. Leave out threshold=."
            )
        is_ordered = self.definition.steps == "cumulative"
        cuts = declare_thresholds(
            sizes, self.add, units=units, is_even=is_even, is_ordered=is_ordered
        )
        self.blocks += [OrderedBlock(own) for own in cuts.levels if is_ordered and len(own) > 1]
        return cuts

    def _units(self, dpar: str) -> str:
        """The link between a parameter's linear predictor and the user's units."""
        if dpar in self.nlpars:
            return "identity"
        if table_dpar(dpar) and dpar not in self.main:
            return next(
                self.family.link_of(d).name for d in self.definition.dpars if d.name == dpar
            )
        family = self.family.owner(dpar)[0]
        link = family.link
        return "log" if family.definition.on_log_scale and link is IDENTITY else link.name

    def _has_only_se(self) -> bool:
        se = self.design.fitted.additions.get("se")
        return se is not None and not se["sigma"]


def _strata(term: GroupTerm) -> Iterator[tuple[str, Stratum | None]]:
    """What follows the labels of each of a term's blocks, and which levels it has."""
    if (strata := term.strata) is None:
        yield "", None
        return
    for number, level in enumerate(strata.levels):
        label = "".join(f":{term.options['by'].value}{level}".split())
        yield label, Stratum(number, term.levels, np.flatnonzero(strata.codes == number))
