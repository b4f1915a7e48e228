"""From what a user writes to a model: the shorthands, and where they could mean two things."""

from typing import Any

import pandas as pd

from bayesformula.errors import SpecificationError, listing
from bayesformula.frames import column_names
from bayesformula.posterior.model import Model
from bayesformula.regression.design.plan import Plan, require_columns
from bayesformula.regression.formula import Formula
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.multivariate.model import MultivariateModel, needs_outcomes
from bayesformula.regression.multivariate.specification import Multivariate, as_family
from bayesformula.sem.data.summaries import summaries_of
from bayesformula.sem.model import LatentModel
from bayesformula.sem.specification.sem import SEM
from bayesformula.syntax import arithmetic
from bayesformula.syntax.lavaan import looks_like_sem
from bayesformula.syntax.lavaan_tokens import outside_brackets, span_of, statements
from bayesformula.syntax.lavaan_tree import Constraint, Definition, Relation, Syntax

type Earlier = Formula | Multivariate | None

_QUOTED_LENGTH = 200


def build_model(
    formula: Any, data: Any, family: Any, earlier: Earlier = None, data2: Any = None
) -> Model:
    """The model that a formula or SEM, in any accepted spelling, makes of the data.

    ``earlier`` is the formula of the fit that is being updated.
    """
    if data is None:
        raise SpecificationError("No data was given. Pass a data frame after the formula.")
    specification = spelled_out(formula, data, family)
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


def formulas_of(formula: Earlier) -> tuple[Formula, ...]:
    return formula.formulas if isinstance(formula, Multivariate) else (formula,) if formula else ()


def _check_taken_away(formula: Formula, data: Any, earlier: Earlier) -> None:
    """A name that is only taken away must be a column too, or a slip would go unseen.

    A fit does not keep such a column, so what its own formula names is not checked again.
    """
    if not any("-" in side.text for side in formula.parsed.sides.values()):
        return
    sides = [side for part in formulas_of(earlier) for side in part.parsed.sides.values()]
    checked = {node.text for side in sides for node in side.walk()}
    plan = Plan.of(formula, data)
    nodes = (node for side in plan.all_sides() for node in side.variables)
    require_columns((node for node in nodes if node.text not in checked), plan.available, data)


def spelled_out(formula: Any, data: Any, family: Any) -> Formula | Multivariate | SEM:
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
