"""Leave-one-out cross-validation of any model."""

from functools import partial
from math import log10
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from bayesformula.errors import SpecificationError, warn
from bayesformula.frames import rows_phrase
from bayesformula.inference.holdout import row_labels
from bayesformula.inference.psis import LEAST_DRAWS, leave_one_out
from bayesformula.inference.scored import Scored, error_of_sum
from bayesformula.posterior.result import Result


def loo(result: Result, subject: str = "This fit", *, reloo: bool = False, **running: Any) -> Any:
    """ArviZ's ``ELPDData``, without the weights for every draw and row.

    With ``reloo``, the rows where PSIS fails are refitted, and ``running`` says where and how.
    """
    result.require_one_data_set("loo")
    draws = result.posterior
    if draws is None:
        raise SpecificationError(
            f"{subject} holds only the prior, and loo needs a posterior. Refit it with "
            'sample_prior="no".'
        )
    if len(draws) < LEAST_DRAWS:
        raise SpecificationError(
            f"{subject} has {len(draws)} draws, and loo needs at least {LEAST_DRAWS}. Raise draws=."
        )
    # Antithetic draws help a mean, but not the tail of the weights.
    sizes = np.fmin(draws.diagnostics.ess_bulk, draws.diagnostics.ess_tail)
    sizes = sizes[np.isfinite(sizes)]
    efficiency = sizes.mean() / len(draws) if len(sizes) else 1.0
    score = partial(leave_one_out, efficiency=efficiency)
    scores = result.model.loo_summaries(draws.values, score)
    elpd, in_sample, shapes = np.hstack(scores)
    rows = row_labels(result)
    good_k = min(1 - 1 / log10(len(draws)), 0.7)
    unreliable, before = shapes > good_k, shapes.copy()
    if unreliable.any() and reloo:
        from bayesformula.inference.reloo import refitted_elpd

        refitted = refitted_elpd(result, unreliable, **running)
        known = ~np.isnan(refitted)
        elpd[known], shapes[known], unreliable[known] = refitted[known], 0.0, False
    elif unreliable.any():
        warn(
            f"{subject} has a Pareto k above {good_k:.2f} in {rows_phrase(rows, unreliable)}. "
            "Leaving one of those out changes the posterior too much for loo to be reliable "
            "there. loo(reloo=True) refits without each of them; for many rows, use kfold()."
        )
    by_row = partial(xr.DataArray, coords={"obs": np.asarray(rows)}, dims="obs")
    found = ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=error_of_sum(elpd),
        p=float((in_sample - elpd).sum()),
        n_samples=len(draws),
        n_data_points=len(elpd),
        scale="log",
        warning=bool(unreliable.any()),
        good_k=good_k,
        elpd_i=by_row(elpd),
        pareto_k=by_row(shapes),
        influence_pareto_k=by_row(before) if reloo else None,
    )
    found.scored = Scored.of(result.model)
    return found
