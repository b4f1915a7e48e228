"""Sizes past which input is refused. Each lies well above real use."""

TEXT_LENGTH = 200_000
"""Characters in a formula, SEM syntax or set of hypotheses."""

PRIOR_LENGTH = 500
"""Characters in one prior."""

NESTING = 50
"""Depth of brackets in any text."""

TERMS = 5_000
"""Terms that a formula may expand to."""

EXPRESSION_STEPS = 400
"""Operands and operations in a non-linear formula's expression."""

PARAMETERS = 5_000
"""Coefficients of a regression, or free parameters of an SEM. Group effects do not count."""

RESPONSES = 100
"""Responses of a multivariate regression."""

COMPONENTS = 10
"""Components of one mixture."""

GP_POINTS = 2_000
"""Distinct points of one exact Gaussian process."""

PENALISED = 3_000
"""Effects of all of a model's smooths and Gaussian processes together."""

MONOTONIC_STEPS = 200
"""Steps between the levels of one monotonic predictor."""

MEASURED = 10
"""Predictors in ``me()`` whose true values are correlated."""

RELATED_LEVELS = 5_000
"""Levels of one covariance matrix in ``data2``."""

ARMA_ORDER = 52
"""Lags of ``ar()`` or ``ma()``."""

EMPTY_STEPS = 1_000_000
"""Times without a row, within all the series of ``ar()`` or ``ma()``."""

UNSTRUCTURED_TIMES = 50
"""Distinct times of ``unstr()``."""

CHAINS = 1_000
"""Chains in one fit."""

ARRAY_BYTES = 2**30
"""One design matrix, or one array of draws or predictions."""

EFFECT_BYTES = 4 * 2**30
"""The posterior draws of all a fit's effects, which past ``ARRAY_BYTES`` have single precision."""
