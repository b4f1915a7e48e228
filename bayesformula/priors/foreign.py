"""Priors in PyMC's words, as bambi and PreliZ hold them, to and from Stan's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np

from bayesformula.errors import PriorError, UnsupportedError, listing
from bayesformula.priors.rows import number_text
from bayesformula.priors.statement import read_prior


class Stated(NamedTuple):
    """A prior's string, and the bounds that a half or truncated distribution brings."""

    text: str
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, slots=True)
class _Translation:
    """Stan's name, and its arguments in order: PyMC's name for each, or a fixed value."""

    name: str
    arguments: tuple[str | float, ...] = ()
    defaults: Mapping[str, float] = field(default_factory=dict)
    lower: float | None = None


_STANDARD = {"mu": 0.0, "sigma": 1.0}
_TRANSLATIONS = {
    "Normal": _Translation("normal", ("mu", "sigma"), _STANDARD),
    "HalfNormal": _Translation("normal", (0.0, "sigma"), _STANDARD, lower=0.0),
    "TruncatedNormal": _Translation("normal", ("mu", "sigma"), _STANDARD),
    "StudentT": _Translation("student_t", ("nu", "mu", "sigma"), _STANDARD),
    "HalfStudentT": _Translation("student_t", ("nu", 0.0, "sigma"), _STANDARD, lower=0.0),
    "Cauchy": _Translation("cauchy", ("alpha", "beta")),
    "HalfCauchy": _Translation("cauchy", (0.0, "beta"), lower=0.0),
    "Laplace": _Translation("double_exponential", ("mu", "b")),
    "Logistic": _Translation("logistic", ("mu", "s"), {"mu": 0.0, "s": 1.0}),
    "Gumbel": _Translation("gumbel", ("mu", "beta")),
    "SkewNormal": _Translation("skew_normal", ("mu", "sigma", "alpha"), {**_STANDARD, "alpha": 1}),
    "ExGaussian": _Translation("exp_mod_normal", ("mu", "sigma", "rate"), {"mu": 0.0}),
    "LogNormal": _Translation("lognormal", ("mu", "sigma"), _STANDARD),
    "Exponential": _Translation("exponential", ("lam",), {"lam": 1.0}),
    "Gamma": _Translation("gamma", ("alpha", "beta")),
    "InverseGamma": _Translation("inv_gamma", ("alpha", "beta"), {"beta": 1.0}),
    "ChiSquared": _Translation("chi_square", ("nu",)),
    "Weibull": _Translation("weibull", ("alpha", "beta")),
    "Pareto": _Translation("pareto", ("m", "alpha")),
    "Beta": _Translation("beta", ("alpha", "beta")),
    "Uniform": _Translation("uniform", ("lower", "upper"), {"lower": 0.0, "upper": 1.0}),
    "Flat": _Translation("flat"),
    "HalfFlat": _Translation("flat", lower=0.0),
}
_READ_ONLY = {
    "Lognormal": _TRANSLATIONS["LogNormal"],
    "Frechet": _Translation("frechet", ("alpha", "sigma")),
    "LogLogistic": _Translation("loglogistic", ("alpha", "beta")),
    "VonMises": _Translation("von_mises", ("mu", "kappa"), {"mu": 0.0, "kappa": 1.0}),
}


def _from_precision(precision: float) -> dict[str, float]:
    return {"sigma": 1 / sqrt(precision)}


def _beta_shapes(mean: float, size: float) -> dict[str, float]:
    return {"alpha": mean * size, "beta": (1 - mean) * size}


_OTHER_PARAMETERS: dict[tuple[str, tuple[str, ...]], Callable[..., dict[str, float]]] = {
    ("normal", ("tau",)): _from_precision,
    ("lognormal", ("tau",)): _from_precision,
    ("skew_normal", ("tau",)): _from_precision,
    ("student_t", ("lam",)): _from_precision,
    ("exponential", ("scale",)): lambda scale: {"lam": 1 / scale},
    ("exp_mod_normal", ("nu",)): lambda mean: {"rate": 1 / mean},
    ("gamma", ("mu", "sigma")): lambda mean, sd: {"alpha": (mean / sd) ** 2, "beta": mean / sd**2},
    ("inv_gamma", ("mu", "sigma")): lambda mean, sd: {
        "alpha": 2 + (mean / sd) ** 2,
        "beta": mean * (1 + (mean / sd) ** 2),
    },
    ("beta", ("mu", "nu")): _beta_shapes,
    ("beta", ("mu", "sigma")): lambda mean, sd: _beta_shapes(mean, mean * (1 - mean) / sd**2 - 1),
}


def as_text(dist: Any) -> Stated:
    """Read a string, a ``bambi.Prior`` or a PreliZ distribution, importing neither library."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(dist).__mro__}
    if isinstance(dist, str):
        return Stated(dist.strip())
    if "bambi" in libraries and hasattr(dist, "args"):
        return stan_text(bambi_name(dist), dist.args)
    if "preliz" in libraries and hasattr(dist, "params_dict"):
        return _from_preliz(dist)
    raise PriorError(
        "A prior is a string such as 'normal(0, 1)', a bambi.Prior or a PreliZ distribution, "
        f"not a {type(dist).__name__}."
    )


def _from_preliz(dist: Any) -> Stated:
    inner = dist.dist if type(dist).__name__ == "Truncated" else dist
    # A truncated normal does not count as frozen while one of its bounds is left out.
    values = dist.params_dict or {key: getattr(dist, key, None) for key in dist.param_names}
    if any(value is None for key, value in values.items() if key not in ("lower", "upper")) or all(
        value is None for value in values.values()
    ):
        raise PriorError(f"The PreliZ {type(dist).__name__} needs a value for each parameter.")
    return stan_text(type(inner).__name__, values)


def bambi_name(prior: Any) -> str:
    """The PyMC distribution that a ``bambi.Prior`` stands for."""
    if prior.dist is not None:
        raise UnsupportedError(
            f"The bambi prior {prior.name!r} has a custom dist=, which cannot be read. "
            "State it as a string, with lb= and ub= for any bounds."
        )
    return prior.name


def stan_text(name: str, arguments: Mapping[str, Any]) -> Stated:
    """Restate one of PyMC's distributions.

    Examples
    --------
    >>> stan_text("HalfNormal", {"tau": 4})
    Stated(text='normal(0, 0.5)', lower=0.0, upper=None)
    """
    translation = _TRANSLATIONS.get(name) or _READ_ONLY.get(name)
    if translation is None:
        raise UnsupportedError(
            f"The {name} distribution is not supported as a prior. "
            f"These are: {listing(_TRANSLATIONS | _READ_ONLY, most=40)}."
        )
    given = {
        key: _scalar(name, key, value) for key, value in arguments.items() if value is not None
    }
    lower, upper = -inf if translation.lower is None else translation.lower, inf
    if translation.name != "uniform":
        lower, upper = max(lower, given.pop("lower", -inf)), given.pop("upper", inf)
    given = _in_usual_parameters(translation, given)
    named = [key for key in translation.arguments if isinstance(key, str)]
    values = {**translation.defaults, **given}
    if not set(given) <= set(named) <= set(values):
        raise PriorError(
            f"The {name} prior takes {', '.join(named) or 'no arguments'}, "
            f"but was given {', '.join(arguments) or 'none'}."
        )
    numbers = [values[key] if isinstance(key, str) else key for key in translation.arguments]
    text = spelled(translation.name, numbers)
    return Stated(text, lower if isfinite(lower) else None, upper if isfinite(upper) else None)


def pymc_spellings(
    name: str, arguments: tuple[float, ...]
) -> dict[float | None, tuple[str, dict[str, float]]]:
    """PyMC's names and arguments for one of Stan's distributions, by the lower bound they bring.

    Examples
    --------
    >>> pymc_spellings("cauchy", (0.0, 2.0))[0.0]
    ('HalfCauchy', {'beta': 2.0})
    """
    spellings: dict[float | None, tuple[str, dict[str, float]]] = {}
    for pymc_name, translation in _TRANSLATIONS.items():
        if translation.name != name:
            continue
        pairs = list(zip(translation.arguments, arguments, strict=True))
        if all(isinstance(key, str) or key == value for key, value in pairs):
            named = {key: value for key, value in pairs if isinstance(key, str)}
            if "rate" in named:
                named["nu"] = 1 / named.pop("rate")
            spellings.setdefault(translation.lower, (pymc_name, named))
    return spellings


def reflected(stated: Stated, about: float) -> Stated:
    """The prior of ``about - x``, where ``about`` is 0 or 1.

    Examples
    --------
    >>> reflected(Stated("beta(2, 5)"), 1).text, reflected(Stated("normal(1, 2)", 0), 0)
    ('beta(5, 2)', Stated(text='normal(-1, 2)', lower=None, upper=0))
    """
    distribution, arguments, _ = read_prior(stated.text, {})
    match distribution.name, arguments:
        case "beta", (alpha, beta) if about == 1:
            arguments = (beta, alpha)
        case "uniform" | "constant" | "flat", _:
            arguments = tuple(about - end for end in reversed(arguments))
        case "normal" | "student_t" | "cauchy" | "logistic" | "double_exponential", _:
            *shape, location, scale = list(arguments)
            arguments = (*shape, about - location, scale)
        case _:
            raise UnsupportedError(
                f"bambi's psi is one minus zi or hu, and {stated.text} has no mirror image among "
                "the priors. Use a beta, or a symmetric prior."
            )
    lower, upper = (None if end is None else about - end for end in (stated.upper, stated.lower))
    return Stated(spelled(distribution.name, arguments), lower, upper)


def spelled(name: str, arguments: Sequence[float]) -> str:
    """A prior's string."""
    return name + (f"({', '.join(map(number_text, arguments))})" if arguments else "")


def _in_usual_parameters(translation: _Translation, given: dict[str, float]) -> dict[str, float]:
    unusual = tuple(sorted(set(given) - set(translation.arguments)))
    convert = _OTHER_PARAMETERS.get((translation.name, unusual))
    if convert is None:
        return given
    if min(given[key] for key in unusual) <= 0:
        raise PriorError(f"In this {translation.name} prior, {listing(unusual)} must be positive.")
    converted = convert(*(given[key] for key in unusual))
    usual = {key: value for key, value in given.items() if key not in unusual}
    return usual | converted if usual.keys().isdisjoint(converted) else given


def _scalar(name: str, key: str, value: Any) -> float:
    if hasattr(value, "args"):
        raise UnsupportedError(
            f"The {name} prior has a prior of its own on {key}. For a group effect, give that "
            "inner prior alone, with class_='sd'."
        )
    values = np.unique(value) if np.asarray(value).dtype.kind in "iuf" else np.empty(0)
    if len(values) != 1:
        raise PriorError(
            f"In the {name} prior, {key} must be one number, not {value!r}. "
            "Give each coefficient its own prior, with coef=."
        )
    return float(values[0])
