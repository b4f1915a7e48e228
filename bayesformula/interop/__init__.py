"""Models from bambi and to it, with the same posterior."""

from bayesformula.interop.inward import from_bambi
from bayesformula.interop.outward import to_bambi

__all__ = ["from_bambi", "to_bambi"]
