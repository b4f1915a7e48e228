"""Taking the advice of our own warnings, where the user left the settings to us."""

from dataclasses import replace

import numpy as np

from bayesformula import limits
from bayesformula.engine.program import CELLS_OF_OVERHEAD
from bayesformula.posterior.diagnostics import problems
from bayesformula.posterior.result import Draws
from bayesformula.posterior.settings import NUTS_OVER_SHORT_STEPS, Settings

# Each further run's target acceptance and thinning. Short steps, which have no target, first run
# for longer, and do so too if their draws are worth under a quarter of their number.
_LADDER = ((None, 2), (0.95, 3), (0.99, 6))
_WARMUP = 600
# With fewer draws the diagnostics would complain of any sampler.
_LEAST_DRAWS = 500
# Work is counted in cells and not in seconds, so that a seed always gives the same draws.
# The budget is some ten seconds' worth.
_BUDGET = 2e10


def more_careful(
    asked: Settings, used: Settings, draws: Draws, cells: int, patience: float
) -> Settings | None:
    """Settings for another run, if these draws have problems and one is affordable."""
    if asked.target_accept or asked.thin or used.draws < _LEAST_DRAWS:
        return None
    ladder = _LADDER[1:] if used.target_accept else _LADDER
    rung = next((rung for rung in ladder if rung[1] > (used.thin or 1)), None)
    if rung is None:
        return None
    (accept, thin), checks = rung, draws.diagnostics
    is_weak = accept is None and (np.fmin(checks.ess_bulk, checks.ess_tail) < len(draws) / 4).any()
    if not (is_weak or draws.unsettled or problems(checks, draws.stats, used)):
        return None
    # Smaller steps roughly double each trajectory's length, and NUTS's are longer to begin with.
    lengthening = 1 if accept is None else 2 if used.target_accept else 2 * NUTS_OVER_SHORT_STEPS
    steps = lengthening * int(draws.stats["n_steps"].sum()) * thin / (used.thin or 1)
    values = draws.theta.size + sum(effect.size for effect in draws.effects.values())
    work = steps * (cells + CELLS_OF_OVERHEAD)
    if work > patience * _BUDGET or 32 * values * thin > limits.ARRAY_BYTES:
        return None
    if accept is None:
        return replace(used, thin=thin)
    return replace(
        used,
        warmup=asked.warmup or max(used.warmup or 0, _WARMUP),
        thin=thin,
        target_accept=max(used.target_accept or 0, accept),
    )
