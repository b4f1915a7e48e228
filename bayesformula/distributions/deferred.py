"""Slow imports, put off until a density is built."""

from importlib import import_module
from typing import Any

type Tensor = Any
"""A PyTensor variable."""


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        # doctest and pickle probe for special names, which must not cause the import.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


pm = _Deferred("pymc")
pt = _Deferred("pytensor.tensor")
incomplete = _Deferred("bayesformula.distributions.incomplete")
