"""From what a user writes to a model: the shorthands, and where they could mean two things."""

import warnings
from typing import Any
from unicodedata import normalize

import pandas as pd

from bayesformula.distributions.families import Family
from bayesformula.errors import BayesFormulaWarning, SpecificationError, listing, warn
from bayesformula.frames import column_names
from bayesformula.posterior.model import Model
from bayesformula.regression.design import Design
from bayesformula.regression.design.encoding import contrast_keys
from bayesformula.regression.design.plan import Plan, require_columns
from bayesformula.regression.formula import Formula
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.multivariate.model import MultivariateModel, needs_outcomes
from bayesformula.regression.multivariate.specification import Multivariate, as_family
from bayesformula.sem.data.summaries import summaries_of
from bayesformula.sem.model import LatentModel
from bayesformula.sem.specification.sem import SEM
from bayesformula.syntax import arithmetic
from bayesformula.syntax.formula_update import fill_dots, fill_parameter_dots
from bayesformula.syntax.lavaan import looks_like_sem
from bayesformula.syntax.lavaan_tokens import outside_brackets, span_of, statements
from bayesformula.syntax.lavaan_tree import Constraint, Definition, Relation, Syntax

type Earlier = Formula | Multivariate | None

_QUOTED_LENGTH = 200
_CONTRASTS_DROPPED = "The earlier contrasts are not carried over to this formula. Give it its own."


def build_model(
    formula: Any, data: Any, family: Any, earlier: Earlier = None, data2: Any = None
) -> Model:
    """The model that a formula or SEM, in any accepted spelling, makes of the data.

    ``earlier`` is the formula of the fit that is being updated.
    """
    if data is None:
        raise SpecificationError("No data was given. Pass a data frame after the formula.")
    specification = _spelled_out(formula, data, family)
    if not isinstance(specification, SEM):
        specification = specification.with_data2(data2, earlier)
    elif data2 is not None:
        raise SpecificationError("data2= is for a regression. An SEM takes SEM(..., kinship=).")
    model = _model_of(specification, data, family, earlier)
    model.screen(data)
    return model


def _model_of(
    specification: Formula | Multivariate | SEM, data: Any, family: Any, earlier: Earlier
) -> Model:
    if isinstance(specification, SEM):
        return LatentModel(specification, data)
    if summaries_of(data):
        raise SpecificationError(
            "A regression needs rows of data; a Covariance serves only an SEM."
        )
    if isinstance(specification, Multivariate) or needs_outcomes(specification):
        model = MultivariateModel(specification, family, data)
        for outcome in model.outcomes.values():
            _check_taken_away(outcome.formula, data, earlier)
        return model
    _check_taken_away(specification, data, earlier)
    family = as_family(family)
    return RegressionModel(specification, family, data)


def rebuild_model(description: dict[str, Any], data: pd.DataFrame) -> Model:
    """Invert ``Model.description``."""
    if description["kind"] == "latent":
        return LatentModel.from_description(description, data)
    if description["kind"] == "multivariate":
        return MultivariateModel.from_description(description, data)
    return RegressionModel.from_description(description, data)


def respecify(model: Model, data: Any, **changes: Any) -> Model:
    """The model with another ``formula``, ``family`` or ``data2``, on ``data`` or its own."""
    own = model.arguments() | ({} if data is None else {"data": data})
    if isinstance(model, MultivariateModel):
        if "formula" in changes:
            changes["formula"] = _amended(changes["formula"], model)
        return build_model(**own | changes, earlier=model.formula)
    if not isinstance(model, RegressionModel):
        text = changes.get("formula")
        if isinstance(text, str) and not changes.get("family") and own["formula"].options():
            changes["formula"] = SEM(text, **own["formula"].options())
        return build_model(**own | changes)
    if "formula" in changes:
        formula = changes["formula"]
        is_sem_text = isinstance(formula, str) and looks_like_sem(formula)
        # Any other family may be meant for distributional formulas, so it stays to be asked about.
        if isinstance(formula, SEM) or (is_sem_text and model.family == Family("gaussian")):
            own["family"] = None
        elif not is_sem_text:
            filled = _with_dots_filled(formula, model.formula)
            filled = _spelled_out(filled, own["data"], (own | changes)["family"])
            changes["formula"] = _with_contrasts_of(model.formula, filled, own["data"])
    return build_model(**own | changes, earlier=model.formula)


def _parts(formula: Earlier) -> tuple[Formula, ...]:
    return formula.formulas if isinstance(formula, Multivariate) else (formula,) if formula else ()


def _amended(formula: Any, model: MultivariateModel) -> Any:
    """Dots amend each of the model's formulas, and factors keep their coding."""
    parts = _parts(earlier := model.formula)
    if (filled := [_with_dots_filled(formula, part) for part in parts])[0] is formula:
        if any(part.contrasts for part in parts):
            warn(_CONTRASTS_DROPPED)
        return formula
    amended = [
        Formula.from_description(new.description() | {"contrasts": old.description()["contrasts"]})
        for new, old in zip(filled, parts, strict=True)
    ]
    is_several = isinstance(earlier, Multivariate)
    return Multivariate(*amended, rescor=bool(model.layout.rescor)) if is_several else amended[0]


def _check_taken_away(formula: Formula, data: Any, earlier: Earlier) -> None:
    """A name that is only taken away must be a column too, or a slip would go unseen.

    A fit does not keep such a column, so what its own formula names is not checked again.
    """
    if not any("-" in side.text for side in formula.parsed.sides.values()):
        return
    sides = [side for part in _parts(earlier) for side in part.parsed.sides.values()]
    checked = {node.text for side in sides for node in side.walk()}
    plan = Plan.of(formula, data)
    nodes = (node for side in plan.all_sides() for node in side.variables)
    require_columns((node for node in nodes if node.text not in checked), plan.available, data)


def _with_dots_filled(formula: Any, earlier: Formula) -> Any:
    """Text with a dot amends the earlier formula, and anything else replaces it."""
    main, *others = formula if isinstance(formula, list | tuple) and formula else [formula]
    if not all(isinstance(text, str) for text in (main, *others)):
        return formula
    filled = fill_dots(main, earlier.main)
    amended = [fill_parameter_dots(text, earlier.others) for text in others]
    if filled is None and amended == others:
        return formula
    return Formula(filled or main, *(amended or earlier.others), nl=earlier.nl, mecor=earlier.mecor)


def _with_contrasts_of(earlier: Formula, formula: Any, data: Any) -> Any:
    """Factors keep their coding, as in R, unless the new formula gives them another."""
    if isinstance(formula, SEM) or not earlier.contrasts:
        return formula
    if isinstance(formula, Multivariate) or needs_outcomes(formula):
        warn(_CONTRASTS_DROPPED)
        return formula
    with warnings.catch_warnings(action="ignore", category=BayesFormulaWarning):
        factors = Design(formula, data).factors
    before = {normalize("NFC", key): each for key, each in earlier.contrasts.items()}
    kept: dict[str, Any] = {}
    given = {normalize("NFC", key) for key in formula.contrasts}
    for factor in factors:
        keys = contrast_keys(factor.node, factor.columns)
        is_coded = factor.node.is_call("C") and len(factor.node.children) > 1
        if given.isdisjoint(keys) and not is_coded:
            kept |= {key: before[key] for key in [key for key in keys if key in before][:1]}
    contrasts = kept | dict(formula.contrasts)
    return Formula(
        formula.main, *formula.others, nl=formula.nl, mecor=formula.mecor, contrasts=contrasts
    )


def _spelled_out(formula: Any, data: Any, family: Any) -> Formula | Multivariate | SEM:
    if isinstance(formula, Formula | Multivariate):
        return formula
    if isinstance(formula, list | tuple) and formula:
        return Formula(*formula)
    if not isinstance(formula, str | SEM):
        raise SpecificationError(
            "A model is a string, a list of formulas, a Formula, an SEM or a bambi model, "
            f"not {formula!r:.60}."
        )
    if isinstance(formula, SEM) or looks_like_sem(formula) or summaries_of(data):
        text = formula if isinstance(formula, str) else formula.syntax
        if family is not None:
            problem = "A family was given, but an SEM has none."
            raise _ambiguous(problem, text, data) or SpecificationError(f"{problem} Leave it out.")
        if isinstance(formula, SEM):
            return formula
        sem = SEM(formula)
        if labels := _labels_among_columns(sem.parsed, data):
            problem = (
                f"{listing(labels)} stands before a * and is also a column, so it could be a "
                "label or part of an interaction."
            )
            raise _ambiguous(problem, text, data) or SpecificationError(
                f"{problem} Say which you mean.\n"
                f"  A label: bf.SEM({_quoted(text)})\n"
                "  An interaction: an SEM writes x*z as x + z + x:z"
            )
        return sem
    if responses := _several_responses(formula):
        bound = formula.replace(
            responses, f"mvbind({responses.replace(' +', '+').replace('+', ',')})", 1
        )
        summed = formula.replace(responses, f"I({responses})", 1)
        raise SpecificationError(
            f"The left side {responses!r} could be several outcomes or their sum.\n"
            f"  For a regression of each: {_quoted(bound)}\n"
            f"  For a path model with several outcomes: bf.SEM({_quoted(formula)})\n"
            f"  For a regression of the sum: {_quoted(summed)}"
        )
    return Formula(formula)


def _several_responses(formula: str) -> str:
    """The left side of a formula, if it is nothing but names joined by plus signs."""
    tokens = next(iter(statements(formula)), [])
    end = next((place for place, token in outside_brackets(tokens) if token.text == "~"), 0)
    names, joins = tokens[:end:2], tokens[1:end:2]
    if joins and all(t.kind == "name" for t in names) and all(t.text in "+," for t in joins):
        return span_of(tokens[:end]).text
    return ""


def _labels_among_columns(syntax: Syntax, data: Any) -> list[str]:
    """The labels that are also columns, so that ``x*z`` may have been meant as an interaction.

    One that a definition or a constraint uses is surely a label.
    """
    summaries = summaries_of(data)
    columns = set(column_names(next(iter(summaries.values())).matrix if summaries else data))
    for statement in syntax.statements:
        if isinstance(statement, Definition | Constraint):
            columns -= {use.name for use in arithmetic.names(statement.expression)}
    labels = (
        setting.text
        for relation in syntax.all(Relation)
        if relation.op == "~"
        for modifier in relation.modifiers
        for setting in modifier.settings
        if setting.kind == "label" and modifier.span.text.strip("`") == setting.text
    )
    return [label for label in dict.fromkeys(labels) if label in columns]


def _ambiguous(problem: str, text: str, data: Any) -> SpecificationError | None:
    """An error that offers an SEM and a regression, unless this can be no regression."""
    lines = [span_of(tokens).text for tokens in statements(text)]
    if summaries_of(data) or any(map(looks_like_sem, lines)):
        return None
    formulas = ", ".join(map(_quoted, lines[:4]))
    return SpecificationError(
        f"{problem} Say which you mean.\n"
        f"  A latent or path model, without family=: bf.SEM({_quoted(text)})\n"
        f"  A regression, with any distributional formulas: bf.Formula({formulas})"
    )


def _quoted(text: str) -> str:
    return repr(text) if len(text) <= _QUOTED_LENGTH else repr(text[:_QUOTED_LENGTH] + " ...")
