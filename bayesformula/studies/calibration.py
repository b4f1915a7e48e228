"""Simulation-based calibration (Talts and others, 2018)."""

from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesformula.documents import Block, Document, Frame, Paragraph, Table
from bayesformula.errors import SpecificationError, listing
from bayesformula.fitting.request import specify
from bayesformula.fitting.spellings import refuse_unknown
from bayesformula.inference.uniformity import Uniformity
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Model, before_data
from bayesformula.posterior.sampling.refits import Failure, report_failures, run_all, seeds
from bayesformula.posterior.sampling.running import draw_prior, run
from bayesformula.posterior.settings import Settings, check_count
from bayesformula.priors.resolved import require_proper
from bayesformula.priors.table import PriorTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LEVEL = 0.01
"""The chance that a correct model fails, over all its parameters together."""

# Each truth is ranked among this many draws, spaced widely enough to be nearly independent.
_RANKED = 99
_BINS = 20
_NULL_STUDIES = 50_000


class Calibration(Document):
    """The rank of each simulated truth among its posterior draws, and whether they are uniform.

    Attributes
    ----------
    ranks : DataFrame
        A row for each simulation and a column for each parameter, from 0 to 99.
    failures : dict
        Why each simulation that is missing failed.
    doubtful : int
        How many fits had sampling problems. Their ranks count like any other.
    """

    def __init__(self, ranks: pd.DataFrame, failures: dict[Any, str], doubtful: int) -> None:
        self.ranks, self.failures, self.doubtful = ranks, failures, doubtful
        self._shares = (ranks.to_numpy().T + 0.5) / (_RANKED + 1)
        self._test = Uniformity(len(ranks), _BINS, _NULL_STUDIES)
        self._p_values = self._test.p_values(self._shares)
        self._threshold = max(LEVEL / ranks.shape[1], 2 / _NULL_STUDIES)

    @property
    def passed(self) -> bool:
        """Whether every parameter's ranks are consistent with uniformity."""
        return bool((self._p_values >= self._threshold).all())

    def to_frame(self) -> Frame:
        """For each parameter, the coverage of central intervals and the test of its ranks.

        The test is that of Säilynoja, Bürkner and Vehtari (2022): how far the ranks' cumulative
        distribution strays from uniform at its worst point.
        """
        distance = np.abs(self._shares.T - 0.5)
        columns = {
            "coverage_50": (distance < 0.25).mean(axis=0),
            "coverage_90": (distance < 0.45).mean(axis=0),
            "p_value": self._p_values,
            "passed": self._p_values >= self._threshold,
        }
        return Frame(columns, index=self.ranks.columns.rename("parameter"))

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Each parameter's cumulative ranks, less the uniform, inside the band of the test."""
        from bayesformula.report.style import COLOURS, add_note, label_outer, panels, plain

        figure, axes = panels(self.ranks.shape[1], columns=4, size=(2.6, 2.2), ax=ax, sharey=True)
        passed = self.to_frame()["passed"].to_dict()
        for each, name, shares in zip(axes, self.ranks, self._shares, strict=True):
            grid, lower, upper, line = self._test.curves(shares, self._threshold)
            each.fill_between(grid, lower, upper, color="0.88", linewidth=0)
            each.plot(grid, line, color=COLOURS[0 if passed[name] else 1])
            each.set_title(plain(name), fontsize="medium")
            each.set(xlabel="rank of the truth", ylabel="ECDF less uniform")
        label_outer(axes)
        add_note(axes, f"Ranks among the posterior draws, in {len(self.ranks)} simulations.")
        return figure

    def blocks(self) -> list[Block]:
        rows = [
            [str(name), f"{half:.2f}", f"{most:.2f}", f"{p:.2g}", "yes" if passed else "NO"]
            for name, half, most, p, passed in self.to_frame().itertuples()
        ]
        header = ["", "In 50% CI", "In 90% CI", "p", "Uniform"]
        return [Paragraph(self._verdict()), Table(header, rows, "tnnnn")]

    def _verdict(self) -> str:
        frame = self.to_frame()
        verdict = (
            "passed" if self.passed else f"FAILED for {listing(frame.index[~frame['passed']])}"
        )
        return (
            f"Calibration {verdict}: {len(self.ranks)} simulations, tested at {LEVEL:.0%}.\n"
            f"{self.doubtful} fits had sampling problems; {len(self.failures)} could not be run."
        )


def calibrate(
    formula: Any,
    data: Any = None,
    family: Any = None,
    prior: Any = None,
    *,
    defaults: str | None = None,
    simulations: int = 200,
    truth: Any = None,
    seed: int | None = None,
    executor: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Calibration:
    """Check that a model's posteriors are calibrated on data simulated from its priors.

    Each simulation draws parameters from the prior, draws responses for the rows of ``data``,
    fits them, and ranks the true values among the posterior draws. If all is well the ranks are
    uniform. Default priors are computed once, from ``data``, and then held fixed.

    Parameters
    ----------
    formula, data, family, prior, defaults, progress
        As for `fit`. Every prior must be proper.
    simulations : int
    truth : optional
        Priors to simulate from in place of the model's own, laid over its table: a way to see
        what a wrong prior costs.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Where the fits run. The default is this machine's cores.
    **settings
        ``chains``, ``draws``, ``warmup``, ``target_accept``, ``backend`` and ``backend_options``.
    """
    known = [setting.name for setting in fields(Settings) if setting.name != "sample_prior"]
    refuse_unknown("calibrate", settings, known)
    shared = Settings(**{"cores": 1, **settings}, seed=seed, sample_prior="no")
    check_count("simulations", simulations, 1)
    if shared.chains * shared.draws < _RANKED:
        raise SpecificationError(f"Calibration needs at least {_RANKED} draws in each fit.")
    model, table = specify(formula, data, family, prior, defaults)
    generating = table.overridden(truth)
    require_proper(generating.unknowns, generating.resolve(), "Calibration")
    tasks = [
        partial(_rank, model, generating, table, replace(shared, seed=own))
        for own in seeds(seed, simulations)
    ]
    outcomes = dict(enumerate(run_all(tasks, executor=executor, progress=progress)))
    failures = report_failures(outcomes, "simulation")
    done = {k: outcome for k, outcome in outcomes.items() if not isinstance(outcome, Failure)}
    ranks = Frame([ranks for ranks, _ in done.values()], index=list(done))
    return Calibration(ranks, failures, sum(doubtful for _, doubtful in done.values()))


def _rank(
    model: Model, generating: PriorTable, table: PriorTable, settings: Settings
) -> tuple[dict[str, int], bool]:
    """One simulation's ranks, and whether its fit had sampling problems."""
    rng = np.random.default_rng(settings.seed)
    truth = draw_prior(JointPrior.of(model.under(generating), generating.resolve()), 1, 1, rng)
    responses, _ = model.predict(before_data(truth.values), None, rng)
    result = run(model.with_observed(responses[0]), table, settings)
    spaced = np.linspace(0, len(result.draws) - 1, _RANKED).astype(int)
    ranks = {}
    for name, (true,) in truth.scalars.items():
        if name not in result.draws.scalars:
            continue
        draws = result.draws.scalars[name][spaced]
        # A tie, as for a constant, falls anywhere among its equals.
        ranks[name] = int((draws < true).sum() + rng.integers((draws == true).sum() + 1))
    return ranks, bool(result.sampling_problems)
