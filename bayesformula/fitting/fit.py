"""The object that `fit` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesformula.fitting.hypotheses import HypothesisMethods
from bayesformula.fitting.margins import MarginMethods
from bayesformula.fitting.measurement import MeasurementMethods
from bayesformula.fitting.plots import PlotMethods
from bayesformula.fitting.request import PathLike, fit_path, obtain
from bayesformula.fitting.rows import RowMethods
from bayesformula.fitting.spellings import refuse_unknown
from bayesformula.fitting.updating import carried_over, respecify
from bayesformula.fitting.validation import Validation
from bayesformula.fitting.workbench import Workbench
from bayesformula.posterior.export import draws_frame
from bayesformula.posterior.settings import Settings
from bayesformula.priors.table import PriorTable
from bayesformula.report.selection import matching_names, requested_names
from bayesformula.report.summary import Summary

if TYPE_CHECKING:
    import xarray as xr


class Fit(
    PlotMethods,
    MarginMethods,
    RowMethods,
    MeasurementMethods,
    HypothesisMethods,
    Validation,
    Workbench,
):
    """A fitted model. After ``sample_prior="only"`` every method describes the prior."""

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._result,)

    def summary(
        self,
        prob: float = 0.95,
        *,
        robust: bool = False,
        ci_method: str = "eti",
        p_direction: bool = False,
        rope: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None,
        standardized: bool = False,
    ) -> Summary:
        """Estimates with intervals of mass ``prob``, and diagnostics.

        Parameters
        ----------
        robust : bool
            Show medians and scaled MADs in place of means and SDs.
        ci_method : {"eti", "hdi"}
            The equal-tailed interval, or the shortest one, from ArviZ.
        p_direction : bool
            Add ``pd``, the probability of the likelier sign.
        rope : pair of float, or dict of them by parameter, optional
            A region of practical equivalence. Adds the share of the interval's draws in it.
        standardized : bool
            For an SEM, summarise the draws of `standardized`.
        """
        shown = self._standardized_solution() if standardized else None
        return Summary(self._result, prob, robust, ci_method, p_direction, rope, shown)

    def draws(
        self,
        variables: str | Iterable[str] | None = None,
        *,
        regex: bool = False,
        prior: bool = False,
    ) -> pd.DataFrame:
        """A row for each draw, chain after chain, and a column for each scalar.

        Parameters
        ----------
        variables : str or list of str, optional
            The columns to give. ``b_`` may be left out, and a name such as ``"r_Subject"`` stands
            for all that it indexes.
        regex : bool
            Read them as regular expressions, and give each column that one of them is found in.
        prior : bool
            Give the prior draws of a fit made with ``sample_prior="yes"``. They leave out whatever
            depends on a flat prior.
        """
        draws = self._result.requested_draws(prior)
        if variables is None:
            return draws_frame(self._result, draws)
        choose = matching_names if regex else requested_names
        return draws_frame(self._result, draws, lambda known: choose(variables, known))

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The fit as an ArviZ ``DataTree``.

        Predictive draws and the log-likelihood, under the name ``y``, are computed when first
        read. A prior-only fit has ``prior`` groups and no ``posterior``.
        """
        from bayesformula.posterior.idata import to_datatree

        return to_datatree(self._result)

    def prior_summary(self) -> PriorTable:
        """The table that the model was built from."""
        return self._result.table

    def update(self, **changes: Any) -> "Fit":
        """Fit again with some of `fit`'s arguments changed.

        A change of ``formula``, ``data``, ``family`` or ``defaults`` recomputes the default
        priors. Your own rows are kept, with any in ``prior`` laid over them; ``prior=None``
        drops them. A loaded fit holds only the columns that it used, so a formula with others
        needs ``data`` too.

        As in R, a dot in a regression's new formula stands for that side of the old one:
        ``". ~ . + z"`` adds a term, and keeps the distributional formulas.
        ``[". ~ .", "sigma ~ . + z"]`` amends one of those, and drops any that it leaves out.
        With or without a dot, factors keep their contrasts unless they are given others.
        New syntax for an SEM keeps its options, such as ``group``; a whole `SEM` replaces them.
        """
        result, settings = self._result, asdict(self._result.requested)
        known = {
            "formula",
            "data",
            "data2",
            "family",
            "prior",
            "defaults",
            "file",
            "progress",
            *settings,
        }
        result.require_one_data_set("update")
        refuse_unknown("update", changes, sorted(known))
        if changes.get("backend") == "native":
            settings["backend_options"] = None
        model, table = result.model, result.table
        defaults, source = (
            changes.get("defaults", result.defaults),
            changes.get("data", self._source),
        )
        if changes.keys() & {"formula", "data", "data2", "family"}:
            parts = {key: changes[key] for key in ("formula", "family", "data2") if key in changes}
            model = respecify(model, source, **parts)
        resets = "prior" in changes and changes["prior"] is None
        if resets:
            table = model.table(defaults)
        elif model is not result.model or "defaults" in changes:
            table = carried_over(table, model, defaults)
        updated = obtain(
            model,
            table.overridden(changes.get("prior")),
            Settings(**{key: changes.get(key, value) for key, value in settings.items()}),
            defaults=defaults,
            file=changes.get("file"),
            progress=changes.get("progress", True),
        )
        return Fit(updated, source)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `load`, ArviZ and xarray can open.

        It holds the model, the columns that it uses, the priors and the draws. An earlier fit
        at ``path`` is replaced atomically, and any other file is left alone.
        """
        from bayesformula.storage import netcdf

        netcdf.write(self._result, fit_path(path))

    def to_pymc(self) -> Any:
        """A plain ``pymc.Model`` of the same posterior, or of a prior-only fit's prior.

        Its variables have the names that they have in `idata`, so PyMC's functions take that.
        """
        from bayesformula.posterior.pymc_model import to_pymc

        self._result.require_one_data_set("to_pymc")
        result = self._result
        return to_pymc(result.joint, result.draws.theta[0], observed=not result.prior_only)[0]

    def to_bambi(self) -> Any:
        """An unfitted ``bambi.Model`` with the same data, likelihood and priors.

        Raises
        ------
        UnsupportedError
            For what bambi cannot express, such as correlated group effects or a latent model.
        """
        from bayesformula.interop import to_bambi

        self._result.require_one_data_set("to_bambi")
        return to_bambi(self._result.model, self._result.priors)
