"""The state that every group of ``Fit``'s methods reads."""

from bayesformula.posterior.result import Result


class FitBase:
    """Holds a result. ``Fit`` gathers its methods from the subclasses of this class."""

    def __init__(self, result: Result) -> None:
        self._result = result
