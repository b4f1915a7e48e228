"""Continuous data that resemble the latent responses, to make guesses from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from bayesformula.arrays import Floats
from bayesformula.priors.resolved import Prior
from bayesformula.sem.data.sample import GroupSample
from bayesformula.sem.implied.moments import named_values
from bayesformula.sem.linear_algebra import diagonal, standardise
from bayesformula.sem.structure.structure import Structure, with_constants
from bayesformula.sem.table.thresholds import thresholds_of

_LEAST_UNEXPLAINED = 0.2


def cuts(answers: Floats, categories: Sequence[float]) -> Floats:
    """The standard normal's thresholds for these answers' shares. An empty category gets some."""
    counts = (answers[:, None] == np.array(categories)).sum(axis=0) + 0.5
    return ndtri(np.cumsum(counts)[:-1] / counts.sum())


def truncated(thresholds: Floats) -> tuple[Floats, Floats]:
    """A standard normal's mean in each category, and the share of its variance that is lost."""
    heights = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    masses = np.diff(ndtr(thresholds), prepend=0, append=1)
    means = -np.diff(heights, prepend=0, append=0) / masses
    return means, means**2 + np.diff(thresholds * heights, prepend=0, append=0) / masses


def with_normal_scores(structure: Structure) -> Structure:
    """Each answer becomes its category's mean, scaled so that the others leave a variance of 1."""
    if not (table := structure.partable).categories:
        return structure
    rows = structure.sample.rows
    places = [table.index[name] for name in table.categories]
    for place, categories in zip(places, map(list, table.categories.values()), strict=True):
        means = truncated(cuts(rows[:, place], categories))[0]
        rows[:, place] = np.interp(rows[:, place], categories, means)
    centred = np.nan_to_num(rows - np.nanmean(rows, axis=0))
    correlations, sds = standardise(centred.T @ centred / len(rows))
    inflation = np.diag(np.linalg.inv(correlations + 1e-6 * np.eye(len(sds))))[places]
    scales = structure.scales.copy()
    scales[:, places] = np.sqrt(np.minimum(inflation, 1 / _LEAST_UNEXPLAINED))
    rows[:, places] *= scales[0, places] / np.maximum(sds[places], 0.1)
    groups = (GroupSample.of(g.label, rows[g.places], g.places) for g in structure.sample.groups)
    return replace(structure, sample=replace(structure.sample, groups=tuple(groups)), scales=scales)


def with_thresholds(structure: Structure, priors: Sequence[Prior], guesses: Floats) -> Floats:
    """The guesses, with the thresholds that then give each category its share of the answers."""
    table, theta = structure.partable, guesses.copy()
    if not table.categories:
        return guesses
    values = named_values(table, priors, guesses, {})
    moments = structure.of_groups(values)
    for (group, name), entries in reversed(thresholds_of(table.entries).items()):
        own, place = moments[group], table.index[name]
        standard = cuts(own.fitted.rows[:, place], list(table.categories[name]))
        sds = np.sqrt(np.fmax(diagonal(own.covariance)[:, place], 1e-6))
        for entry, cut, gap in zip(entries, standard, np.diff(standard, prepend=0), strict=True):
            if entry.kind == "free" and priors[entry.position].scale == "gap":
                theta[:, entry.position] = sds * gap
            elif entry.kind == "free":
                theta[:, entry.position] = np.nan_to_num(own.means[:, place]) + sds * cut
    return with_constants(priors, theta)
