"""The incomplete beta and gamma functions, with central differences for their shapes' slopes.

PyTensor's own slopes are series, each of which takes several seconds to compile. The values are
exact, so the differences' error of about 1e-10 costs a sampler no accuracy.
"""

from collections.abc import Sequence
from typing import Any

from pytensor import scalar
from pytensor.tensor.elemwise import Elemwise

_STEP = 1e-5


def _shape_slope(function: Any, inputs: Sequence[Any], position: int) -> Any:
    shape = inputs[position]
    # A large shape matters on the scale of its square root.
    step = _STEP * scalar.minimum(shape, scalar.sqrt(shape))
    above, below = (
        function(*inputs[:position], moved, *inputs[position + 1 :])
        for moved in (shape + step, shape - step)
    )
    return (above - below) / (2 * step)


class _Differenced:
    """For an operation whose inputs are its shapes, then its argument."""

    def pullback(self, inputs: Sequence[Any], outputs: Any, slopes: Sequence[Any]) -> list[Any]:
        exact = super().pullback(inputs, outputs, slopes)[-1]  # type: ignore[misc]
        return [slopes[0] * _shape_slope(self, inputs, k) for k in range(len(inputs) - 1)] + [exact]


class _BetaInc(_Differenced, scalar.BetaInc):  # type: ignore[misc]
    pass


class _GammaInc(_Differenced, scalar.GammaInc):  # type: ignore[misc]
    pass


class _GammaIncC(_Differenced, scalar.GammaIncC):  # type: ignore[misc]
    pass


beta, lower_gamma, upper_gamma = (Elemwise(op()) for op in (_BetaInc, _GammaInc, _GammaIncC))
