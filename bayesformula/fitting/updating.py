"""What an updated fit keeps of the earlier one: formula, contrasts, options and priors."""

import warnings
from typing import Any
from unicodedata import normalize

from bayesformula.distributions.families import Family
from bayesformula.errors import BayesFormulaWarning, listing, warn
from bayesformula.posterior.model import Model
from bayesformula.priors.matching import Matcher
from bayesformula.priors.override import Override
from bayesformula.priors.rows import Row, as_arguments
from bayesformula.priors.table import PriorTable
from bayesformula.regression.design import Design
from bayesformula.regression.design.encoding import contrast_keys
from bayesformula.regression.formula import Formula
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.multivariate.model import MultivariateModel, needs_outcomes
from bayesformula.regression.multivariate.specification import Multivariate
from bayesformula.sem.specification.sem import SEM
from bayesformula.specification import build_model, formulas_of, spelled_out
from bayesformula.syntax.formula_update import fill_dots, fill_parameter_dots
from bayesformula.syntax.lavaan import looks_like_sem

_CONTRASTS_DROPPED = "The earlier contrasts are not carried over to this formula. Give it its own."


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
            filled = spelled_out(filled, own["data"], (own | changes)["family"])
            changes["formula"] = _with_contrasts_of(model.formula, filled, own["data"])
    return build_model(**own | changes, earlier=model.formula)


def carried_over(old: PriorTable, model: Model, defaults: str | None) -> PriorTable:
    """Fresh defaults under those of the user's rows that the new model still has."""
    table = model.table(defaults)
    matcher = Matcher((row.address for row in table.given), table.parameters)
    kept: list[Row] = []
    lost: list[Row] = []
    for row in old.overrides.values():
        (kept if matcher.find(row.address) else lost).append(row)
    if lost:
        rows = listing(f"{row.prior} on {as_arguments(row.address)}" for row in lost)
        warn(f"The updated model has no row for these priors, so they were dropped: {rows}.")
    return table.overridden(Override(tuple(kept)))


def _amended(formula: Any, model: MultivariateModel) -> Any:
    """Dots amend each of the model's formulas, and factors keep their coding."""
    parts = formulas_of(earlier := model.formula)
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
