"""How to sample."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from bayesformula import limits
from bayesformula.errors import LimitError, SpecificationError, check_array_size, listing

NUTS_OVER_SHORT_STEPS = 3.5
"""About how many times the gradients NUTS takes, where short steps would do."""

_LEAST = {"chains": 1, "draws": 1, "warmup": 1, "thin": 1, "cores": 1, "seed": 0}
_CELLS_OF_STATISTICS = 24
# The arguments of ``pm.sample`` that a fit sets, or needs as they are.
_OURS = (
    *("draws", "tune", "chains", "cores", "random_seed", "target_accept", "model", "var_names"),
    *("step", "trace", "return_inferencedata", "discard_tuned_samples"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The sampling arguments of ``fit``. None leaves the choice to the model.

    In those that a fit used, no ``target_accept`` means that it took short steps and not NUTS.
    """

    sample_prior: str | bool = "no"
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    thin: int | None = None
    cores: int | None = None
    seed: int | None = None
    target_accept: float | None = None
    backend: str = "native"
    backend_options: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.sample_prior, bool | np.bool_):
            object.__setattr__(self, "sample_prior", "yes" if self.sample_prior else "no")
        if self.sample_prior not in ("no", "yes", "only"):
            raise SpecificationError(
                f'sample_prior must be "no", "yes" or "only", not {self.sample_prior!r}.'
            )
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is None and name not in ("chains", "draws"):
                continue
            check_count(name, value, least)
            object.__setattr__(self, name, int(value))
        if self.chains > limits.CHAINS:
            raise LimitError(f"chains={self.chains} is past the limit of {limits.CHAINS:,}.")
        transitions = self.chains * (self.draws * (self.thin or 1) + (self.warmup or 0))
        check_array_size(
            _CELLS_OF_STATISTICS * transitions,
            f"The sampler's record of {transitions:,} transitions",
            "Lower draws=, warmup=, thin= or chains=.",
        )
        accept: object = self.target_accept
        if accept is not None and not (isinstance(accept, Real) and 0 < float(accept) < 1):
            raise SpecificationError(f"target_accept must lie between 0 and 1, not {accept!r}.")
        if accept is not None:
            object.__setattr__(self, "target_accept", float(accept))
        if self.backend not in ("native", "pymc"):
            raise SpecificationError(
                f'backend must be "native" or "pymc", not {self.backend!r}. For NumPyro, use '
                '"pymc" with backend_options={"nuts_sampler": "numpyro"}.'
            )
        if self.backend_options is not None:
            object.__setattr__(self, "backend_options", _plain_options(self.backend_options))
        if self.backend_options and self.backend != "pymc":
            raise SpecificationError('backend_options go to pm.sample: add backend="pymc".')

    def filled(self, warmup: int, target_accept: float | None = None) -> Self:
        """These settings, with a back end's choices where the user made none."""
        return replace(
            self,
            warmup=self.warmup or warmup,
            thin=self.thin or 1,
            target_accept=self.target_accept or target_accept,
        )


def _plain_options(options: object) -> dict[str, Any] | None:
    """A copy as a saved fit would hold it."""
    if not isinstance(options, Mapping):
        raise SpecificationError(
            f"backend_options must be a dict of pm.sample's arguments, not {options!r}."
        )
    try:
        plain: dict[str, Any] = json.loads(json.dumps(dict(options)))
    except (TypeError, ValueError) as error:
        raise SpecificationError(
            "backend_options are saved with the fit, so they may hold only text, numbers, lists "
            f"and dicts ({error}). For anything else, call pm.sample on the fit's to_pymc()."
        ) from error
    given = {*plain, *(plain["nuts"] if isinstance(plain.get("nuts"), dict) else ())}
    if taken := [name for name in _OURS if name in given]:
        raise SpecificationError(
            f"backend_options cannot set {listing(taken)}. Use the fit's own draws=, warmup=, "
            "chains=, cores=, seed= and target_accept=, or call pm.sample on its to_pymc()."
        )
    return plain or None


def check_count(name: str, value: object, least: int) -> None:
    """Refuse an argument that is not a whole number of at least ``least``."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**63
    ):
        raise SpecificationError(
            f"{name} must be a whole number of at least {least}, not {value!r}."
        )
