"""A fit's model in another library's terms."""

from typing import Any

from bayesformula.fitting.base import FitBase


class Conversion(FitBase):
    """The way out to bambi."""

    def to_bambi(self) -> Any:
        """An unfitted ``bambi.Model`` with the same data, likelihood and priors.

        Raises
        ------
        UnsupportedError
            For what bambi cannot express, such as correlated group effects or a latent model.
        """
        from bayesformula.interop import to_bambi

        return to_bambi(self._result.model, self._result.priors)
