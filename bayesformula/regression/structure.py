"""A regression as arrays and positions in theta: all that a likelihood needs to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.distributions.families import Family
from bayesformula.distributions.links import Link
from bayesformula.posterior.model import Values

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
"""The codes in ``Response.censoring``."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Response:
    """The left-hand side, a value for each row. An addition that is not given is None.

    Attributes
    ----------
    y
        Categories are numbered from 0. NaN throughout if there is no response.
    categories
        The labels of an ordinal or categorical response, or of a binary one given as text.
    is_numeric
        Whether it was given as numbers, and not as logical values or levels.
    weight_scale
        What the data's weights were multiplied by.
    y_upper
        Where an interval-censored row ends. It starts at ``y``.
    lower, upper
        The bounds of truncation.
    """

    name: str
    y: Floats
    categories: tuple[str, ...] = ()
    is_numeric: bool = True
    trials: Floats | None = None
    weights: Floats | None = None
    weight_scale: float = 1.0
    se: Floats | None = None
    censoring: Integers | None = None
    y_upper: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None

    def known_values(self, rows: Integers) -> dict[str, Floats]:
        """The additions that enter these rows' distributions as parameters."""
        given = {"se": self.se, "trials": self.trials}
        return {name: values[rows] for name, values in given.items() if values is not None}

    @property
    def is_absent(self) -> bool:
        return bool(np.isnan(self.y[0]))

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None


@dataclass(frozen=True, slots=True)
class Free:
    """A distributional parameter that is ``theta[position]`` in every row, with no link."""

    position: int


@dataclass(frozen=True, slots=True)
class Fixed:
    """A distributional parameter with a known value: ``disc``, or ``sigma`` under ``se()``."""

    value: float


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Predictor:
    """A distributional parameter with a formula.

    On the scale of ``link`` it is ``(design - means) @ theta[coefficients] +
    theta[intercept] + offset``, plus the group effects whose columns name it.

    Attributes
    ----------
    formula
        Whose formula it follows: its own, or ``mu``'s for a category without one.
    columns, design
        The population-level columns, uncentred. The intercept is among them only under
        ``0 + Intercept``.
    means
        Zero under ``0 + ...``.
    thresholds
        An ordinal ``mu`` has these in place of an intercept. The predictor is subtracted
        from them.
    """

    link: Link
    formula: str = "mu"
    columns: tuple[str, ...]
    design: Floats
    means: Floats
    offset: Floats | None
    coefficients: tuple[int, ...]
    intercept: int | None
    thresholds: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class GroupColumn:
    """One coefficient that varies by level.

    Attributes
    ----------
    dpar
        The key in ``Structure.dpars`` of the predictor that it is added to.
    values
        What it multiplies in each row, uncentred.
    source
        Its term's position among the design's group terms, and its column in that term.
    sd
        The position of its standard deviation in theta.
    effect, place
        Its draws are ``effects[effect][:, :, place]``, draws by levels.
    """

    dpar: str
    coef: str
    values: Floats
    source: tuple[int, int] = (0, 0)
    sd: int
    effect: str
    place: int


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class GroupBlock:
    """Coefficients that are jointly normal about zero, independently for each level.

    Several blocks may share a factor, and then share its levels and ``index``.

    Attributes
    ----------
    index
        Each row's place in ``levels``.
    correlations
        Positions in theta, in the order of ``numpy.tril_indices(len(columns), -1)``.
        Empty if the columns are uncorrelated.
    """

    factor: str
    levels: tuple[str, ...]
    index: Integers
    columns: tuple[GroupColumn, ...]
    correlations: tuple[int, ...] = ()

    def draws_in(self, effects: Values) -> Floats:
        """This block's part of the named effects, as draws by levels by columns."""
        return np.stack([effects[each.effect][:, :, each.place] for each in self.columns], axis=2)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Structure:
    """How theta and the group effects give each row's distribution.

    ``dpars`` follows the family's order, so ``mu`` is first. A categorical response has,
    in place of ``mu``, one predictor with the identity link for each category but the first.
    """

    family: Family
    response: Response
    dpars: Mapping[str, Free | Fixed | Predictor]
    groups: tuple[GroupBlock, ...]

    @property
    def rows(self) -> int:
        return len(self.response.y)

    @property
    def predictors(self) -> dict[str, Predictor]:
        return {name: dpar for name, dpar in self.dpars.items() if isinstance(dpar, Predictor)}

    def formulas_of(self, dpar: str) -> list[str]:
        """The formulas that a parameter follows. A categorical ``mu`` follows them all."""
        predictors = self.predictors
        names = [dpar] if dpar in self.dpars else list(predictors)
        return list(dict.fromkeys(predictors[name].formula for name in names if name in predictors))

    def named_effects(self, draws: Sequence[Floats]) -> Values:
        """Lay out one array for each block, draws by levels by columns, under brms's names."""
        parts: dict[str, dict[int, Floats]] = {}
        for block, array in zip(self.groups, draws, strict=True):
            for number, column in enumerate(block.columns):
                parts.setdefault(column.effect, {})[column.place] = array[:, :, number]
        return {
            name: np.stack([columns[place] for place in sorted(columns)], axis=2)
            for name, columns in parts.items()
        }
