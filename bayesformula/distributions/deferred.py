"""Slow imports, put off until a density is built."""

import logging
from importlib import import_module
from typing import Any

type Tensor = Any
"""A PyTensor variable."""

# On Windows, importing PyTensor asks for a C++ compiler, which nothing here needs.
logging.getLogger("pytensor.configdefaults").addFilter(
    lambda record: not record.getMessage().startswith("g++ not available")
)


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
