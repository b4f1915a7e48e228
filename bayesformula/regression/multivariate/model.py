"""Several formulas, their families and data, as one ``Model``."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats, Integers
from bayesformula.collation import english_key
from bayesformula.distributions.mixture import from_description
from bayesformula.errors import (
    SpecificationError,
    UnsupportedError,
    check_array_size,
    listing,
    suggestion,
)
from bayesformula.posterior.model import (
    Axes,
    Likelihood,
    Model,
    Replicates,
    Section,
    Values,
    count_draws,
)
from bayesformula.priors.parameters import Address
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import Row
from bayesformula.priors.shrinkage import OVERALL, coefficient_sds
from bayesformula.priors.table import PriorTable
from bayesformula.regression.defaults import response_size
from bayesformula.regression.design.design import spread
from bayesformula.regression.formula import Formula
from bayesformula.regression.model import Labelled
from bayesformula.regression.multivariate.layout import Layout, Member
from bayesformula.regression.multivariate.outcome import Outcome
from bayesformula.regression.multivariate.outcomes import has_rescor, read_outcomes
from bayesformula.regression.multivariate.paths import in_causal_order
from bayesformula.regression.multivariate.predict import JointPredictions, with_unknown
from bayesformula.regression.multivariate.responses import SeveralResponses
from bayesformula.regression.multivariate.rows import Reader
from bayesformula.regression.multivariate.specification import (
    ROW_ADDITIONS,
    Multivariate,
    as_family,
    response_name,
)
from bayesformula.regression.naming import scalars
from bayesformula.regression.pairs import pair_labels

_LAST_SECTIONS = {"Regression Coefficients": 1, "Further Distributional Parameters": 2}


def needs_outcomes(formula: Formula) -> bool:
    """Whether a formula has what only this kind of model can fit."""
    parsed = formula.parsed
    is_bound = parsed.response.is_call("mvbind")
    return bool(is_bound or parsed.additions.keys() & ROW_ADDITIONS or Reader(formula).imputed)


class MultivariateModel(Model):
    """A regression for each response. A lone one, with ``mi()`` or ``subset()``, has no ``resp``.

    The prediction methods are those of a regression, and ``resp`` lists the responses wanted.
    """

    title = "regression"
    outcomes: dict[str, Outcome]

    def __init__(
        self, formula: Formula | Multivariate, family: Any, data: Any, like: Self | None = None
    ) -> None:
        if isinstance(formula, Formula) and formula.parsed.response.is_call("mvbind"):
            formula = Multivariate(formula)
        if isinstance(formula, Multivariate):
            formulas, families = formula.by_response, formula.families(family)
        else:
            formulas, families = {"": formula}, [as_family(family)]
        readers = {resp: Reader(each) for resp, each in formulas.items()}
        self.formula, self._order = formula, in_causal_order(readers)
        earlier = like.outcomes if like else {}
        self.data, self.outcomes, dropped = read_outcomes(readers, families, data, earlier)
        asked = formula.rescor if isinstance(formula, Multivariate) else False
        self._has_rescor = has_rescor(asked, self.outcomes)
        for outcome in self.outcomes.values():
            outcome.is_correlated = self._has_rescor
        self.notes = tuple(dict.fromkeys([*dropped, *self._notes()]))
        self._lay_out()

    def _lay_out(self) -> None:
        self.layout = layout = Layout(self.outcomes, rescor=self._has_rescor)
        self.parameters, self.blocks = tuple(layout.parameters), tuple(layout.blocks)
        self.members = layout.members
        self.order = [self.member(resp) for resp in self._order]

    def _notes(self) -> Iterator[str]:
        for outcome in self.outcomes.values():
            yield from outcome.notes
            if count := outcome.missing.sum():
                name, rows = outcome.structure.response.name, outcome.structure.rows
                yield f"{name} is missing in {count} of {rows} rows, which the model imputes."

    def __getstate__(self) -> dict[str, Any]:
        kept = ("formula", "_order", "data", "outcomes", "_has_rescor", "notes")
        return {name: vars(self)[name] for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lay_out()

    def member(self, resp: Any) -> Member:
        """A response, by brms's name or as its formula has it."""
        by_name = {member.resp: member for member in self.members}
        name = response_name(resp) if isinstance(resp, str) else None
        if name not in by_name:
            if "" in by_name:
                raise SpecificationError("resp= is for a model with several responses.")
            hint = suggestion(str(resp), by_name, "responses")
            raise SpecificationError(f"The model has no response {resp!r}. {hint}")
        return by_name[name]

    def chosen(self, resp: Any) -> list[Member]:
        """The responses that ``resp`` names: by default all."""
        if resp is None:
            return self.members
        is_list = pd.api.types.is_list_like(resp) and len(resp)
        return list(dict.fromkeys(map(self.member, resp if is_list else [resp])))

    def screen(self, data: Any) -> None:
        for outcome in self.outcomes.values():
            outcome.screen(data)

    @classmethod
    def from_description(cls, description: Mapping[str, Any], data: Any) -> Self:
        written, own = description["formula"], description["families"]
        formula = (Multivariate if "parts" in written else Formula).from_description(written)
        families = list(map(from_description, own))
        return cls(formula, families if len(own) > 1 else families[0], data)

    def description(self) -> dict[str, Any]:
        families = [
            {key: value for key, value in each.description().items() if key != "formula"}
            for each in self.outcomes.values()
        ]
        return {"kind": "multivariate", "formula": self.formula.description(), "families": families}

    def essence(self) -> dict[str, Any]:
        own = [each.essence() for each in self.outcomes.values()]
        return self.description() | {"formula": [self._has_rescor, [e["formula"] for e in own]]}

    def arguments(self) -> dict[str, Any]:
        families = [each.family for each in self.outcomes.values()]
        family = families[0] if all(each == families[0] for each in families) else families
        return {"formula": self.formula, "data": self.data, "family": family}

    def on_rows(self, rows: Integers) -> Self:
        return self.on_data(self.data.iloc[rows])

    def on_data(self, data: pd.DataFrame) -> Self:
        """The model on other data, with the centres, scalings and bases that it learnt here."""
        return type(self)(self.formula, self.arguments()["family"], data, like=self)

    def with_observed(self, responses: Floats) -> Self:
        outcomes: dict[str, Outcome] = {}
        for member, y in zip(self.members, responses.reshape(len(responses), -1).T, strict=True):
            if member.outcome.errors is not None:
                raise UnsupportedError("Responses with an SD in mi() cannot be simulated.")
            outcomes[member.resp] = member.outcome.with_observed(y[member.rows])
        model = object.__new__(type(self))
        model.__setstate__(self.__getstate__() | {"outcomes": outcomes})
        return model

    def symbols(self) -> Mapping[str, float]:
        own = ((m.resp, *each) for m in self.members for each in m.outcome.symbols().items())
        return {f"{name}_{resp}".rstrip("_"): value for resp, name, value in own}

    def default_rows(self, defaults: str | None) -> Sequence[Row]:
        if defaults == "bambi":
            raise UnsupportedError("bambi has no defaults for several responses, mi() or subset().")
        rows: dict[Address, Row] = {}
        for block in self.layout.joined:
            general, own = Address("cor"), Address("cor", group=block.factor)
            rows |= {general: Row(general, "lkj(1)"), own: Row(own)}
        if self._has_rescor:
            rows[Address("rescor")] = Row(Address("rescor"), "lkj(1)")
        for member in self.members:
            for row in member.outcome.default_rows(defaults):
                least = f"min_Y_{member.resp}".rstrip("_")
                texts = {n: re.sub(r"\bmin_Y\b", least, getattr(row, n)) for n in ("prior", "ub")}
                address = member.naming.address(row.address)
                rows.setdefault(address, replace(row, address=address, **texts))  # type: ignore[arg-type]
        if len(self.members) == 1:
            return list(rows.values())
        return [rows[address] for address in sorted(rows, key=_order)]

    def table_of(self, rows: Sequence[Row], defaults: str | None) -> PriorTable:
        sizes = {
            resp: response_size(each.structure, int((~each.missing).sum()), defaults)
            for resp, each in self.outcomes.items()
        }
        table = replace(super().table_of(rows, defaults), sizes=sizes)
        for member in self.members:
            if anchor := member.outcome.anchor:
                logs, scaled = (tuple(member.places[list(k)]) for k in (anchor.logs, anchor.scaled))
                address = member.naming.address(anchor.address)
                return replace(
                    table, anchor=replace(anchor, address=address, logs=logs, scaled=scaled)
                )
        return table

    def likelihood(self, priors: Sequence[Prior]) -> Likelihood:
        from bayesformula.regression.multivariate.likelihood import JointLikelihood

        return JointLikelihood.of(self.layout, self.order, priors)

    def prior_effects(
        self, priors: Sequence[Prior], theta: Floats, rng: np.random.Generator
    ) -> Values:
        effects: dict[str, Floats] = {}
        for member in self.members:
            own = member.outcome.prior_effects(member.priors(priors), theta[:, member.places], rng)
            effects |= member.naming.named(own)
        for block in self.layout.joined:
            drawn = block.effect.draw(theta.T, rng, len(block.levels))
            for column, values in zip(block.columns, drawn, strict=True):
                effects[column.effect][:, block.places, column.place] = values.T
        return with_unknown(self.layout, self.order, theta, effects, rng, given_data=False)

    def scalars(self, priors: Sequence[Prior], theta: Floats, effects: Values) -> Values:
        found: dict[str, Floats] = {}
        for member in self.members:
            outcome, own = member.outcome, theta[:, member.places]
            found |= member.naming.named(scalars(outcome.structure, outcome.parameters, own))
        found |= {p.name: theta[:, k] for k, p in enumerate(self.parameters) if p.name not in found}
        found |= coefficient_sds(self.parameters, priors, theta)
        # The coefficients first, and the intercepts at the predictors' means last.
        ranked = sorted(found, key=lambda n: n.startswith("Intercept") - n.startswith("b_"))
        return {name: found[name] for name in ranked}

    def effect_axes(self) -> Mapping[str, Axes]:
        return {
            member.naming.name(name): member.naming.axes(name, axes)
            for member in self.members
            for own in (member.outcome.effect_axes(), member.outcome.unknown_axes(self.layout.rows))
            for name, axes in own.items()
        }

    def heading(self) -> Mapping[str, str]:
        own = [each.heading() for each in self.outcomes.values()]
        lines = {key: "\n".join(each[key] for each in own if key in each) for key in own[0]}
        return lines | {"Data": f"{self.layout.rows.sum()} observations"}

    def sections(self) -> Sequence[Section]:
        by_title: dict[str, dict[str, str]] = {}
        for member in self.members:
            for section in member.outcome.sections():
                rows, naming = by_title.setdefault(section.title, {}), member.naming
                rows |= {naming.name(n): naming.label(n, text) for n, text in section.rows.items()}
        for block in self.layout.joined:
            sd = self.parameters[block.columns[0].sd].name
            rows = next(rows for rows in by_title.values() if sd in rows)
            labels = [rows[self.parameters[each.sd].name][3:-1] for each in block.columns]
            own_pairs = self._pairs("cor", block.correlations, labels)
            for name in own_pairs.keys() & rows.keys():
                del rows[name]
            rows |= own_pairs
        if overall := {p.name: p.name for p in self.parameters if p.address.class_ in OVERALL}:
            by_title["Shrinkage Hyperparameters"] = overall
        titles = sorted(by_title, key=lambda title: _LAST_SECTIONS.get(title, 0))
        sections = [Section(title, by_title[title]) for title in titles]
        rescor = self._pairs("rescor", self.layout.rescor, list(self.outcomes))
        return sections + [Section("Residual Correlations", rescor)] * bool(rescor)

    def _pairs(self, kind: str, places: Sequence[int], labels: Sequence[str]) -> dict[str, str]:
        pairs = zip(places, pair_labels(kind, labels), strict=False)
        return {self.parameters[k].name: label for k, label in pairs}

    def cautions(self, values: Values) -> Sequence[str]:
        return [
            f"For {member.resp}: {text}" if member.resp else text
            for member in self.members
            for text in member.outcome.cautions(member.values(values))
        ]

    def add_to_pymc(
        self, priors: Sequence[Prior], theta: Sequence[Any], *, observed: bool = True
    ) -> None:
        from bayesformula.regression.multivariate.pymc_model import add_to_pymc

        add_to_pymc(self.layout, self.order, theta, self.effect_axes(), observed=observed)

    def observed(self, data: Any = None) -> Labelled:
        own = [member.outcome.observed(data) for member in self.members]
        return self._applied({}, data, np.random.default_rng(0)).stacked(self.members, own, axis=0)

    def completed(self, values: Values) -> Labelled:
        """The fitted responses in each draw, with that draw's unknown values in place."""
        count, own = count_draws(values), []
        size = count * int(self.layout.rows.sum()) * len(self.members)
        check_array_size(size, f"{count:,} completed data sets", "Lower ndraws.")
        for member in self.members:
            y, axes = member.outcome.observed()
            own.append((whole := np.repeat(y[None], count, axis=0), axes))
            if len(unknown := member.outcome.unknown):
                whole[:, unknown] = values[member.unknown_name]
        return self._applied({}, None, np.random.default_rng(0)).stacked(self.members, own, axis=1)

    def responses(self) -> SeveralResponses:
        return SeveralResponses(self.layout)

    def predictors(self) -> pd.DataFrame:
        names = (name for each in self.outcomes.values() for name in each.predictors())
        return self.data.loc[self.layout.rows, list(dict.fromkeys(names))]

    def linpred(self, *given: Any, dpar: str | None = None, **options: Any) -> Labelled:
        members = self.chosen(options.pop("resp", None))
        return self._applied(*given, **options).each("linpred", members, dpar=dpar)

    def epred(self, *given: Any, dpar: str | None = None, **options: Any) -> Labelled:
        members = self.chosen(options.pop("resp", None))
        return self._applied(*given, **options).each("epred", members, dpar=dpar)

    def predict(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> Labelled:
        members = self.chosen(options.pop("resp", None))
        return self._applied(values, data, rng, **options).simulated(members)

    def replicated(
        self, values: Values, data: Any, rng: np.random.Generator, **groups: Any
    ) -> Replicates:
        simulated = np.atleast_3d(self.predict(values, data, rng, **groups)[0])
        observed, notes = np.full(simulated.shape[1:], np.nan), []
        if any(each.structure.response.is_absent for each in self.outcomes.values()):
            return None, simulated, []
        for k, member in enumerate(self.members):
            outcome = member.outcome
            rows = member.rows if data is None else np.ones(len(observed), bool)
            y, own = outcome.responses().comparable(outcome.observed(data)[0], data)
            observed[rows, k] = y[:, 0]
            notes += [f"{member.resp}: {note}" if member.resp else note for note in own]
            if (errors := outcome.errors_in(data)) is not None:
                simulated[..., k] += spread(errors, rows, 0) * rng.normal(size=simulated.shape[:2])
        return observed, simulated, notes

    def log_lik(
        self, values: Values, data: Any = None, *, rng: Any = None, **options: Any
    ) -> Iterator[Floats]:
        if options.pop("resp", None) is not None:
            raise SpecificationError(
                f"log_lik() takes one response or all. They are: {listing(self.outcomes)}."
            )
        return self._applied(values, data, np.random.default_rng(rng), **options).log_lik()

    def held_out_log_lik(
        self, values: Values, data: Any, rng: np.random.Generator
    ) -> Iterator[Floats]:
        return self.log_lik(values, data, rng=rng, allow_new_levels=True)

    def _applied(self, *given: Any, **groups: Any) -> JointPredictions:
        return JointPredictions(self.layout, self.order, *given, **groups)


def _order(address: Address) -> list[object]:
    """Each response's rows stay in their own order, after those that belong to none."""
    parts = (address.resp,) if address.resp else ("", address.class_, address.group)
    return list(map(english_key, parts))
