"""A regression and its priors as a bambi model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import bambi
import numpy as np
import pymc as pm

from bayesformula.errors import UnsupportedError, listing, warn
from bayesformula.posterior.model import Model
from bayesformula.priors.foreign import Stated, pymc_spellings, reflected, spelled
from bayesformula.priors.resolved import Prior
from bayesformula.priors.statement import read_prior
from bayesformula.regression.bambi.families import COMPLEMENTED, COUNTERPARTS, Counterpart
from bayesformula.regression.bambi.formula import Writer
from bayesformula.regression.bambi.matching import Place, pair
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.multivariate.model import MultivariateModel
from bayesformula.regression.structure import INTERVAL, Free, Structure

type Spelling = tuple[str, dict[str, float]]

_STATUS = np.array(["none", "right", "left"])
_TRUNCATED = "Truncated"
_IN_PYMC = "to_pymc() gives it as a PyMC model."


def to_bambi(model: Model, priors: Sequence[Prior]) -> Any:
    """An unfitted ``bambi.Model`` with the same posterior."""
    if isinstance(model, MultivariateModel):
        raise _refusal("several responses, mi() or subset()", _IN_PYMC)
    if not isinstance(model, RegressionModel):
        raise _refusal("a latent model", _IN_PYMC)
    model.design.require_response()
    if model.structure.curve:
        raise _refusal("a non-linear formula", _IN_PYMC)
    for site in model.structure.terms:
        raise _refusal(f"the term {site.node.text}", _IN_PYMC)
    if residuals := model.design.plan.residuals:
        raise _refusal(f"the term {residuals.text}")
    structure, counterpart = model.structure, _counterpart(model)
    _check_groups(model, priors)
    # bambi's name for each formula's parameter; None is the parent's.
    formulas = {"mu": None} | {
        name: counterpart.dpars[name] for name in counterpart.dpars if name in structure.predictors
    }
    options = {
        "family": counterpart.name,
        "link": None if counterpart.name == "categorical" else model.family.link.name,
        "center_predictors": _is_centred(model),
    }
    # bambi never centres an ordinal model, whose columns must therefore come centred.
    mu = structure.predictors.get("mu")
    is_shifted = mu is not None and bool(mu.thresholds) and bool(mu.means.any())
    if is_shifted and mu:
        centred = replace(mu, design=mu.design - mu.means)
        structure = structure.with_predictors({"mu": centred})
    problem = ""
    for is_explicit in (True,) if is_shifted else (False, True):
        writer = Writer(model.design, model.structure, is_explicit)
        texts = [
            f"{name or _response(writer, model)} ~ {writer.right_side(ours, is_shifted)}"
            for ours, name in formulas.items()
        ]
        try:
            skeleton = writer.model(*texts, **options)
        except (KeyError, ValueError) as error:
            problem = f"It says: {error}"
            continue
        if (stated := _term_priors(structure, priors, formulas, skeleton)) is None:
            problem = "A term takes one prior for all of a response's categories."
            continue
        if writer.derived:
            warn(
                "Some terms have no spelling in bambi, so its data has them as the columns "
                f"{listing(dict.fromkeys(writer.derived))}."
            )
        stated |= _other_priors(model, priors, counterpart)
        return writer.model(*texts, priors=stated, **options)
    raise _refusal("this model", problem)


def _refusal(what: str, remedy: str = "to_pymc() can.") -> UnsupportedError:
    return UnsupportedError(f"bambi cannot express {what}. {remedy}")


def _counterpart(model: RegressionModel) -> Counterpart:
    counterpart = COUNTERPARTS.get(model.family.name.casefold())
    if counterpart is None:
        raise _refusal(f"the family {model.family.name} as it is parameterised here")
    if model.structure.specific or model.family.is_equidistant:
        raise _refusal("cs() or equidistant thresholds")
    for setting in model.formula.parsed.settings.values():
        raise _refusal(setting.text)
    for name, predictor in model.structure.predictors.items():
        is_shared = name in counterpart.dpars and predictor.link.name in ("log", "logit")
        if predictor.formula != "mu" and not is_shared:
            raise _refusal(f"a formula for {name} with the {predictor.link.name} link")
    return counterpart


def _check_groups(model: RegressionModel, priors: Sequence[Prior]) -> None:
    for block in model.structure.groups:
        if not block.is_plain:
            raise _refusal(f"the options of gr() or mm() that {block.factor} has")
        if not all(priors[k].is_constant and priors[k].lower == 0 for k in block.correlations):
            raise _refusal(
                f"the correlated group effects of {block.factor}",
                "Write || for | to drop the correlations, or use to_pymc().",
            )


def _is_centred(model: RegressionModel) -> bool:
    kinds = {
        encoding.intercept
        for encoding in model.design.encodings.values()
        if encoding.has_ones and len(encoding.names) > 1
    }
    if len(kinds) > 1:
        raise _refusal("0 + Intercept in one formula and a centred intercept in another")
    return kinds != {False}


def _response(writer: Writer, model: RegressionModel) -> str:
    response = model.structure.response
    name, additions = writer.response(response.y), set(model.formula.parsed.additions)
    if additions & {"se", "rate", "thres"} or len(additions) > 1:
        raise _refusal(f"a response with {' and '.join(f'{each}()' for each in sorted(additions))}")
    if response.censoring is not None:
        if model.is_discrete or INTERVAL in response.censoring:
            raise _refusal("the censoring of counts, or censoring to an interval")
        return f"censored({name}, {writer.column('status', _STATUS[response.censoring])})"
    if response.weights is not None:
        if model.categories:
            raise _refusal("weights() on categories")
        return f"weighted({name}, {writer.column('weights', response.weights)})"
    ends = {"lb": response.lower, "ub": response.upper}
    bounds = [f"{key}={writer.column(key, end)}" for key, end in ends.items() if end is not None]
    return f"truncated({name}, {', '.join(bounds)})" if bounds else name


def _term_priors(
    structure: Structure, priors: Sequence[Prior], formulas: Mapping[str, str | None], skeleton: Any
) -> dict[str, Any] | None:
    """bambi's ``priors`` for each formula, or None if its terms cannot hold ours."""
    stated: dict[str, Any] = {}
    for ours, name in formulas.items():
        name = name or skeleton.family.likelihood.parent
        component = skeleton.parameters[name]
        if (places := pair(structure, ours, component)) is None:
            return None
        stated[name] = {}
        for key, term in component.terms.items():
            held = {place: priors[k] for k, place in places.items() if place.term is term}
            if held and (prior := _term_prior(held, name == COMPLEMENTED)) is None:
                return None
            if held:
                stated[name][key] = prior
    return stated


def _term_prior(held: Mapping[Place, Prior], is_complemented: bool) -> Any:
    is_group_term = next(iter(held)).is_group_term
    about = 0.0 if is_complemented and not is_group_term else None
    by_column: dict[int, Spelling] = {}
    for place, prior in held.items():
        spelling = _spelling(prior, about)
        if by_column.setdefault(place.column, spelling) != spelling:
            return None
    prior = _vector_prior([by_column[column] for column in sorted(by_column)])
    if prior is None or not is_group_term:
        return prior
    if next(iter(held)).category is not None and any(np.ndim(each) for each in prior.args.values()):
        return None
    return bambi.Prior("Normal", mu=0, sigma=prior)


def _other_priors(
    model: RegressionModel, priors: Sequence[Prior], counterpart: Counterpart
) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for ours, name in counterpart.dpars.items():
        if isinstance(dpar := model.structure.dpars[ours], Free):
            prior, about = priors[dpar.position], 1.0 if name == COMPLEMENTED else None
            if prior.is_constant:
                stated[name] = prior.lower if about is None else about - prior.lower
            else:
                stated[name] = _vector_prior([_spelling(prior, about)])
    if positions := getattr(model.structure.dpars.get("mu"), "thresholds", ()):
        thresholds = [priors[k] for k in positions]
        stated["threshold"] = _vector_prior([_spelling(prior, None) for prior in thresholds])
        if stated["threshold"] is None or any(prior.is_truncated for prior in thresholds):
            raise _refusal("thresholds with bounds, or with priors of different families")
        if model.family.definition.steps == "cumulative":
            start = np.linspace(-2, 2, len(positions)).tolist()
            stated["threshold"].update(transform=pm.distributions.transforms.ordered, initval=start)
    return stated


def _spelling(prior: Prior, about: float | None) -> Spelling:
    """PyMC's name and arguments for a prior, or for its mirror image."""
    if prior.is_constant:
        raise _refusal(f"a coefficient, threshold or group SD that is fixed by {prior.text}")
    distribution, arguments = prior.distribution, prior.arguments
    lower, upper = prior.lower, prior.upper
    if distribution.name in ("flat", "uniform") and prior.is_proper:
        distribution, arguments, _ = read_prior(spelled("uniform", (lower, upper)), {})
    if not pymc_spellings(distribution.name, arguments):
        distribution, arguments = distribution.general_form(arguments)
    if about is not None:
        mirror = reflected(Stated(spelled(distribution.name, arguments)), about)
        distribution, arguments, _ = read_prior(mirror.text, {})
        lower, upper = about - upper, about - lower
    spellings = pymc_spellings(distribution.name, arguments)
    if (lower, upper) == (0, inf) and 0.0 in spellings:
        return spellings[0.0]
    if None in spellings and (lower, upper) == distribution.support(*arguments):
        return spellings[None]
    if None not in spellings or distribution.name == "flat":
        raise _refusal(f"the prior {prior.text} between {prior.lower:g} and {prior.upper:g}")
    name, named = spellings[None]
    ends = {key: end for key, end in (("lower", lower), ("upper", upper)) if np.isfinite(end)}
    return _TRUNCATED + name, named | ends


def _vector_prior(spellings: Sequence[Spelling]) -> Any:
    """One bambi prior for several coefficients, or None if they need different distributions."""
    if len({(name, *arguments) for name, arguments in spellings}) > 1:
        return None
    name, arguments = spellings[0][0], {}
    for key in spellings[0][1]:
        values = np.array([named[key] for _, named in spellings])
        arguments[key] = values if np.ptp(values) else float(values[0])
    if hasattr(pm, name):
        return bambi.Prior(name, **arguments)
    return bambi.Prior(name, dist=partial(_truncated, name.removeprefix(_TRUNCATED)), **arguments)


def _truncated(
    family: str, name: str, *, lower: Any = None, upper: Any = None, dims: Any = None, **named: Any
) -> Any:
    return pm.Truncated(name, getattr(pm, family).dist(**named), lower, upper, dims=dims or None)
