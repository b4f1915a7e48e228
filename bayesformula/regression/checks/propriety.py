"""Refusing data that, under the priors given, has no proper posterior."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import DataError, PriorError, listing
from bayesformula.frames import label
from bayesformula.priors.parameters import Parameter
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import as_arguments
from bayesformula.regression.columns import ROUNDING, positions
from bayesformula.regression.components import components, least_sigma
from bayesformula.regression.curves.expression import Expression
from bayesformula.regression.events import row_weights
from bayesformula.regression.structure import EXACT, Free, Predictor, Structure
from bayesformula.regression.terms.measured import Measurements

# A column counts as a combination of others if all that is left of it is this share of its
# spread, or the rounding error of its raw values.
_OF_SPREAD = 1e-9
# On a logit's scale, effects this wide leave nearly every level's response certain.
_VAGUE_SD = 5.0
# The share of a mixture's rows that may have one value.
_HEAPED = 0.1


@dataclass(frozen=True, slots=True)
class Propriety:
    """Checks that name the parameters at fault and the priors that would mend them."""

    parameters: Sequence[Parameter]
    priors: Sequence[Prior]

    def flat_among(self, places: Integers) -> Integers:
        """The indices into ``places`` of the parameters with improper priors."""
        return np.flatnonzero([not self.priors[k].is_proper for k in places])

    def names(self, places: Iterable[int]) -> str:
        return listing(self.parameters[k].name for k in places)

    def remedy(self, places: Iterable[int], example: str = "normal(0, 2.5)") -> str:
        """The lines that give these parameters proper priors."""
        rows = list(dict.fromkeys(self.priors[k].row for k in places))[:6]
        lines = "".join(f"\n  bf.prior({example!r}, {as_arguments(row)})" for row in rows)
        return f"add to prior=, with a width that suits your units:{lines}"

    def require_independent(
        self, predictor: Predictor, factor: Floats, weights: Floats, where: str = ""
    ) -> None:
        """Refuse collinear columns under flat priors. ``factor`` is their R factor."""
        places = positions(predictor)
        if not len(flat := self.flat_among(places)):
            return
        means = np.concatenate([np.zeros(len(places) - len(predictor.means)), predictor.means])
        spreads = np.linalg.norm(factor[:, flat], axis=0)
        sizes = spreads + np.abs(means[flat]) * np.sqrt(weights.sum())
        noise = np.maximum(_OF_SPREAD * spreads, ROUNDING * sizes) + np.finfo(float).tiny
        _, singular, directions = np.linalg.svd(factor[:, flat] / noise)
        # With more columns than rows, the last directions have no singular value.
        null = directions[np.count_nonzero(singular >= 1) :]
        involved = (np.abs(null) > 1e-5).any(axis=0)
        culprits = places[flat[involved]]
        if not len(null) or self._bounds_block(null[:, involved], culprits):
            return
        rows = np.count_nonzero(weights)
        if len(flat) > rows:
            cause = f"There are {len(flat)} coefficients with flat priors and only {rows} rows"
        elif len(culprits) == 1:
            cause = "A column of the design does not vary"
        else:
            cause = "Columns of the design are collinear, one being a combination of the others"
        cause = where + cause.lower() if where else cause
        raise PriorError(
            f"{cause}, so the data cannot determine {self.names(culprits)}, and under flat priors "
            f"there is no posterior. Remove a term, or {self.remedy(culprits)}"
        )

    def require_residuals(
        self, sigma: int, places: Integers, *, rows: float, rank: int, is_exact: bool
    ) -> None:
        """Refuse a normal model that leaves nothing from which to learn ``sigma``.

        Parameters
        ----------
        rank
            The number of directions in which the predictor can move.
        is_exact
            Whether the predictor can match the response to within rounding.
        """
        prior, name = self.priors[sigma], self.parameters[sigma].name
        if is_exact and rows > rank and prior.lower == 0 and not _shuns_zero(prior):
            raise DataError(
                f"The model fits the response exactly, with {self.names(places) or 'no terms'}, so "
                f"{name} would be zero and there is no posterior. Check that no predictor or "
                "grouping factor restates the response. To fit it anyway, fix the noise:\n"
                f"  bf.prior('constant(0.1)', {as_arguments(prior.row)})"
            )
        if not prior.is_proper and rows - len(self.flat_among(places)) <= 1:
            raise PriorError(
                f"{rows:g} rows are too few to determine {name} under flat priors. To fit them, "
                f"{self.remedy([sigma], 'student_t(3, 0, 2.5)')}"
            )

    def require_untied(self, structure: Structure) -> None:
        """Refuse a Student t response of which most rows share one value.

        As sigma shrinks about that value, each of those rows gains a factor of 1 / sigma. Every
        other row loses only sigma ** nu, and every parameter at most one sigma of its range.
        """
        response, sigma, nu = structure.response, *map(structure.dpars.get, ("sigma", "nu"))
        if structure.family.name != "student" or not isinstance(sigma, Free):
            return
        prior = self.priors[sigma.position]
        if response.censoring is not None or not self._can_be_level(structure):
            return
        if prior.lower > 0 or _shuns_zero(prior):
            return
        values, which = np.unique(response.y, return_inverse=True)
        counts = np.bincount(which, row_weights(response))
        # Where nu may near zero any few ties make such a spike, but far out of the chains' reach.
        least_nu = max(self.priors[nu.position].lower, 1) if isinstance(nu, Free) else 1
        tied = counts.max()
        if tied - least_nu * (counts.sum() - tied) > len(self.parameters):
            raise DataError(
                f"{response.name} is {label(values[counts.argmax()])} in "
                f"{tied / counts.sum():.0%} of the rows. "
                "A Student t would fit those exactly and call the rest outliers, so "
                "sigma would be zero and there is no posterior. Use an ordinal, count or hurdle "
                "family, or keep sigma above the response's rounding:\n"
                f"  bf.prior({prior.text!r}, {as_arguments(prior.row)}, lb=0.3)"
            )

    def require_unheaped(self, structure: Structure) -> None:
        """Refuse a mixture in which a component can shrink onto a value that many rows share.

        Any two tied rows make such a spike, but a few leave it far out of the chains' reach.
        """
        response, parts = structure.response, list(components(structure))
        is_exact = True if response.censoring is None else response.censoring == EXACT
        values, which = np.unique(response.y, return_inverse=True)
        counts = np.bincount(which, row_weights(response) * is_exact)
        tied, rows = counts.max(), row_weights(response).sum()
        if tied <= max(_HEAPED * rows, len(self.parameters)):
            return
        sigmas, lines = [part.dpars.get("sigma") for part in parts], {}
        # A sigma that all of them share must cover the other rows too.
        is_shared = all(isinstance(sigma, Free) and sigma == sigmas[0] for sigma in sigmas)
        if is_shared and len(values) > len(parts):
            return
        for part, sigma in zip(parts, sigmas, strict=True):
            if not (least := least_sigma(part)) or not self._can_be_level(part):
                continue
            link: Callable[[Floats], Floats]
            if isinstance(sigma, Free):
                prior, link = self.priors[sigma.position], np.asarray
            elif isinstance(sigma, Predictor) and sigma.intercept is not None:
                prior, link = self.priors[sigma.intercept], sigma.link.forward
            else:
                continue
            if not _shuns_zero(prior, link):
                bound = f"lb={link(np.array(least)):.2g}"
                lines[prior.row] = f"  bf.prior({prior.text!r}, {as_arguments(prior.row)}, {bound})"
        if lines:
            raise DataError(
                f"{response.name} is {label(values[counts.argmax()])} in {tied / rows:.0%} "
                "of the rows. A mixture's component would fit those exactly, so its sigma would be "
                "zero and there is no posterior. Keep our defaults, use an ordinal or count "
                "family, or keep each sigma above the response's rounding:\n"
                + "\n".join(lines.values())
            )

    def require_short_delay(self, structure: Structure) -> None:
        """Refuse a prior that keeps the delay above the fastest time, where all rows share one."""
        ndt, response = structure.predictors.get("ndt"), structure.response
        varies = any(c.dpar == "ndt" for c in structure.group_columns)
        if ndt is None or ndt.intercept is None or ndt.coefficients or ndt.terms or varies:
            return
        if ndt.offset is not None or response.censoring is not None:
            return
        prior, fastest = self.priors[ndt.intercept], response.y.min()
        if prior.lower > -np.inf and (least := ndt.link.inverse(np.array(prior.lower))) >= fastest:
            raise PriorError(
                f"The prior on {self.names([ndt.intercept])} keeps the delay ndt at {least:g} or "
                f"more, but {response.name!r} is as low as {fastest:g}. Drop such rows, or change "
                f"the prior, which is on the scale of the {ndt.link.name} link."
            )

    def require_levels(self, structure: Structure) -> None:
        """Refuse a flat prior on the standard deviation of too few levels."""
        for block in structure.groups:
            for column in block.columns:
                places = positions(structure.predictors[column.dpar])
                least = 2 + min(len(self.flat_among(places)), 1)
                if not self.priors[column.sd].is_proper and len(block.levels) < least:
                    raise PriorError(
                        f"{len(block.levels)} levels of {block.factor} are too few to determine "
                        f"{self.names([column.sd])} under a flat prior. To fit them, "
                        f"{self.remedy([column.sd], 'student_t(3, 0, 2.5)')}"
                    )

    def require_length_priors(self, structure: Structure) -> None:
        """Refuse a flat prior on a length scale, in which the likelihood levels off above zero."""
        places = [k for k in structure.hyperparameters if not self.priors[k].is_proper]
        if flat := [k for k in places if self.parameters[k].address.class_ == "lscale"]:
            raise PriorError(
                f"All great values of {self.names(flat)} fit the data alike, so under a flat prior "
                "there is no posterior. Keep the default, or "
                f"{self.remedy(flat, 'lognormal(-1, 1)')}"
            )

    def require_units(self, measurements: Measurements) -> None:
        """As an SD grows, its likelihood falls by a power a unit, less one for a flat mean."""
        priors, count = self.priors, len(measurements.x)
        for mean, sd in zip(measurements.means, measurements.sds, strict=True):
            if not priors[sd].is_proper and count < 3 - priors[mean].is_proper:
                raise PriorError(
                    f"With only {count} measured, a flat prior on {self.names([sd])} leaves no "
                    f"posterior. Please {self.remedy([sd])}"
                )

    def require_curve_priors(self, expression: Expression) -> None:
        """Refuse flat priors on parameters in which an expression is not linear.

        Far out, such a curve settles to a limit or repeats itself, so the likelihood does not
        vanish. A product of two parameters leaves one free where the other is zero.
        """
        flat = {k: each.address.nlpar for k, each in enumerate(self.parameters)}
        flat = {k: name for k, name in flat.items() if name and not self.priors[k].is_proper}
        if expression.is_linear_in(names := dict.fromkeys(flat.values())):
            return
        curved = [name for name in names if not expression.is_linear_in([name])]
        if not expression.is_linear_in(names.keys() - curved):
            curved = list(names)
        places = [k for k, name in flat.items() if name in curved]
        raise PriorError(
            f"{expression.node.text} is not linear in {listing(curved)}, so the data cannot rule "
            f"out extreme values, and under flat priors on {self.names(places)} there is as a rule "
            f"no posterior. To fit it, {self.remedy(places)}"
        )

    def require_all_proper(self) -> None:
        """Refuse any flat prior in a mixture."""
        if flat := [k for k, prior in enumerate(self.priors) if not prior.is_proper]:
            raise PriorError(
                "A mixture's component can run off and leave the rows to the others, so under "
                f"flat priors on {self.names(flat)} there is no posterior. Keep our defaults, or "
                f"{self.remedy(flat)}"
            )

    def require_repeats(self, structure: Structure) -> None:
        """Refuse a factor whose effects cannot be told from the noise of a binary or like response.

        The slopes grow with its SD, so each flat prior on one adds a power to that SD's tail. Only
        a level whose rows differ in their response takes a power away.
        """
        response, kind = structure.response, structure.family.definition.kind
        is_single = response.trials is not None and response.trials.max() == 1
        is_one_choice = kind in ("binary", "ordinal", "categorical") and response.parts is None
        if not (is_one_choice or is_single):
            return
        if kind != "categorical" and structure.family.link.upper != 1:
            return
        used = row_weights(response) > 0
        for block in structure.groups:
            rows = np.bincount(block.index[used])
            pairs = np.unique(np.column_stack([block.index, response.y])[used], axis=0)
            mixed = np.count_nonzero(np.bincount(pairs[:, 0].astype(np.int64)) > 1)
            for column in block.columns if np.mean(rows == 1) > 0.5 else ():
                predictor, prior = structure.predictors[column.dpar], self.priors[column.sd]
                flat = len(self.flat_among(positions(predictor)))
                is_vague = not prior.is_proper or prior.ppf(0.975) > _VAGUE_SD
                if flat and mixed < flat + 2 and is_vague and not np.ptp(column.values):
                    raise PriorError(
                        f"{np.sum(rows == 1)} of the {len(rows)} levels of {block.factor} occur "
                        f"once, and the response varies within {mixed}. So the data cannot tell "
                        f"{self.names([column.sd])} from the response's own noise, and under flat "
                        "priors every coefficient would grow with it. Fit the model without that "
                        f"group term, or {self.remedy([column.sd], 'normal(0, 1)')}"
                    )

    def _can_be_level(self, structure: Structure) -> bool:
        """Whether mu can be the same in every row, with no other spread than sigma."""
        mu = structure.predictors.get("mu")
        if mu is None or mu.intercept is None or mu.offset is not None:
            return False
        slopes = (self.priors[k] for k in mu.coefficients)
        return structure.response.se is None and all(b.lower <= 0 <= b.upper for b in slopes)

    def _bounds_block(self, null: Floats, places: Integers) -> bool:
        """Whether bounds close both ends of the only line along which the fit is unchanged."""
        stops_up = np.isfinite([self.priors[k].upper for k in places])
        stops_down = np.isfinite([self.priors[k].lower for k in places])
        ends = (np.where(sign * null[0] > 0, stops_up, stops_down).any() for sign in (1, -1))
        return len(null) == 1 and all(ends)


def _shuns_zero(prior: Prior, link: Callable[[Floats], Floats] = np.asarray) -> bool:
    """Whether a density, stated on the link's scale, vanishes at zero faster than any power."""
    if prior.is_constant:
        return True
    nearer, near = prior.logpdf(link(np.array([1e-40, 1e-20])))
    return bool(np.isneginf(nearer) or nearer < near - 1000)
