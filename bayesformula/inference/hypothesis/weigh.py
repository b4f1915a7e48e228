"""From a fit and the text of hypotheses to their estimates, fits and complexities."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf, isnan

import numpy as np

from bayesformula.arrays import Booleans, Floats
from bayesformula.engine.progress import ProgressBar
from bayesformula.errors import HypothesisError, PriorError, listing
from bayesformula.inference.budget import Budget, Exhausted
from bayesformula.inference.estimate import CERTAIN, Estimate
from bayesformula.inference.hypothesis.complexity import TablePrior
from bayesformula.inference.hypothesis.contrasts import Contrast, contrasts
from bayesformula.inference.hypothesis.defaults import under_default
from bayesformula.inference.hypothesis.measure import Measure
from bayesformula.inference.hypothesis.outcome import UNKNOWN, Mass, Outcome, Rivals, Weighed
from bayesformula.inference.hypothesis.quantities import Quantities
from bayesformula.inference.hypothesis.regions import Event, Region, region_under_fit
from bayesformula.inference.hypothesis.request import Request
from bayesformula.inference.hypothesis.restricted import RestrictedPrior
from bayesformula.inference.hypothesis.rivals import rival_sets
from bayesformula.inference.hypothesis.simulation import Posterior
from bayesformula.inference.hypothesis.symmetry import asymmetry
from bayesformula.inference.hypothesis.vocabulary import Vocabulary
from bayesformula.posterior.result import Result
from bayesformula.posterior.sampling.blas import one_blas_thread
from bayesformula.posterior.settings import NUTS_OVER_SHORT_STEPS
from bayesformula.priors.resolved import advice_on_flat
from bayesformula.syntax.hypothesis import parse

_FEWEST_DRAWS = 100
_MOST_CONTRASTS = 12
# Below this, log fit - log complexity is lost to rounding.
_LEAST_LOG = -1e11
_IMPRECISE = 0.2
# The work allowed for any fit, which leaves part of a second for what is not counted.
_LEAST_WORK = 0.6
_BAR_STEPS = 1000


def weigh(result: Result, request: Request) -> Outcome:
    """Weigh the hypotheses. Warnings are left in the outcome, not raised."""
    is_shown = request.progress and request.effort > 1
    bar = ProgressBar(_BAR_STEPS, shown=is_shown, title="Weighing")

    def report(share: float) -> None:
        bar.note(int(share * _BAR_STEPS))
        bar.show()

    with one_blas_thread():
        weighing = _Weighing(result, request, report if is_shown else None)
        with bar:
            return weighing.outcome()


def prior_and_posterior(result: Result, request: Request) -> list[Contrast]:
    """The first contrasts of the hypotheses, with draws from both, to plot."""
    with one_blas_thread():
        return _Weighing(result, request).plotted()


class _Weighing:
    """The hypotheses' regions, with the prior and the posterior that they are weighed under."""

    def __init__(
        self, result: Result, request: Request, report: Callable[[float], None] | None = None
    ) -> None:
        self._result, self._request = result, request
        self._vocabulary = vocabulary = Vocabulary(result)
        statements, meanings, self._notes = vocabulary.read(parse(request.text, vocabulary.names))
        self._weights = request.weights_of(len(statements))
        if len(result.draws) < _FEWEST_DRAWS:
            raise HypothesisError(
                f"Hypotheses need at least {_FEWEST_DRAWS} draws, and this fit has "
                f"{len(result.draws)}. Raise draws=."
            )
        self._statements = statements
        self._quantities = quantities = Quantities(result, vocabulary, meanings)
        self._cautions: list[str] = []
        self._budget = budget = Budget(request.effort * _LEAST_WORK, report=report)
        if (steps := result.draws.stats.get("n_steps")) is not None:
            budget.steps = max(float(steps.mean()) / (result.settings.thin or 1), 1.0)
            budget.steps *= 1 if result.settings.target_accept else NUTS_OVER_SHORT_STEPS
        rng = np.random.default_rng(result.settings.seed if request.seed is None else request.seed)
        self._prior: Measure
        self._posterior: Measure | None = None
        if request.prior == "fit":
            theta = result.draws.theta
            spread = np.subtract(*np.quantile(theta[:1000], [0.84, 0.16], axis=0)) / 2
            self._regions = [
                region_under_fit(each, quantities, spread, self._notes) for each in statements
            ]
            restriction = result.model.restriction
            table = partial(RestrictedPrior, restriction) if restriction else TablePrior
            self._prior = table(quantities, theta, budget, rng)
            if not result.prior_only:
                self._posterior = Posterior(result, quantities, budget, request.effort, rng)
        else:
            self._regions, self._prior, self._posterior = under_default(
                result, statements, quantities, request.prior, request.width, rng
            )

    def outcome(self) -> Outcome:
        hypotheses = self._hypotheses()
        sets = self._rival_sets()
        rivals = [Rivals(each, self._complement(hypotheses, each, len(sets))) for each in sets]
        cautions = self._result.sampling_problems + self._flat_priors() + self._cautions
        cautions += self._imprecision(hypotheses)
        if self._request.prior == "fit":
            meanings, cells = self._quantities.meanings, self._vocabulary.cells
            pairs = zip(self._statements, hypotheses, strict=True)
            found = (asymmetry(s, h.complexity.whole, meanings, cells) for s, h in pairs)
            cautions += filter(None, found)
        is_rough = any(row.fit.rest.error > _IMPRECISE for row in hypotheses)
        if is_rough and self._advice() not in " ".join(cautions):
            self._notes.append(self._advice())
        return Outcome(
            hypotheses=tuple(hypotheses),
            rivals=tuple(rivals),
            weights=self._weights,
            prior=self._request.prior,
            prior_only=self._result.prior_only,
            cautions=tuple(dict.fromkeys(cautions)),
            notes=tuple(dict.fromkeys(self._notes)),
            tested=tuple(np.flatnonzero(self._reads(self._regions)).tolist()),
        )

    def plotted(self) -> list[Contrast]:
        def draws(measure: Measure | None, contrast: Contrast) -> Floats | None:
            return measure.draws([contrast.node])[:, 0] if measure else None

        found = contrasts(each for statement in self._statements for each in statement.comparisons)
        return [
            replace(
                each,
                prior=draws(self._proper_prior(self._quantities.reads(each.node)), each),
                posterior=draws(self._posterior, each),
            )
            for each in found[:_MOST_CONTRASTS]
        ]

    def _hypotheses(self) -> list[Weighed]:
        """Cheap estimates are all made before any far tail can use up the budget."""
        places, posterior = range(len(self._regions)), self._posterior
        with self._budget.keeping(1 / 3 if posterior else 0.0):
            complexities = [self._complexity(k) for k in places]
        if isinstance(posterior, Posterior):
            posterior.prepare(self._regions)
        fits = [self._fit(k, complexities[k]) for k in places]
        parts = zip(self._statements, self._regions, fits, complexities, strict=True)
        return [
            Weighed(statement.text, fit, complexity or Mass(), region.has_equalities, estimates)
            for (statement, region, fit, complexity), estimates in zip(
                parts, self._estimates(), strict=True
            )
        ]

    def _estimates(self) -> list[tuple[Contrast, ...]]:
        """Each hypothesis's first contrasts, with their draws."""
        own = [contrasts(each.comparisons)[:_MOST_CONTRASTS] for each in self._statements]
        nodes = list(dict.fromkeys(each.node for each in chain(*own)))
        draws = dict(zip(nodes, (self._posterior or self._prior).draws(nodes).T, strict=True))
        return [tuple(replace(each, posterior=draws[each.node]) for each in some) for some in own]

    def _complexity(self, number: int) -> Mass | None:
        """The prior's mass, which is unknown if it is flat, or None if it cannot be found."""
        text, region = self._statements[number].text, self._regions[number]
        prior, refusals = self._proper_prior(self._reads([region])), self._budget.refusals
        if not region.has_equalities and not self._leaves_room([region]):
            return Mass(CERTAIN, CERTAIN) if prior else Mass()
        if (mass := self._mass(prior, number)) is None:
            return None
        is_unreached = mass.whole.is_bound or mass.whole.log < _LEAST_LOG
        if self._budget.refusals > refusals:
            if is_unreached or mass.whole.error == inf:
                self._cautions.append(self._unfinished("complexity", number))
                return None
            return replace(mass, rest=UNKNOWN) if mass.rest.is_bound else mass
        if is_unreached:
            raise HypothesisError(
                f"Impossible hypothesis: {text[:200]}\nNo values were found that meet it "
                "and that the model and its priors allow, so it is impossible or all but so. "
                "Check its constraints against the parameters' bounds."
            )
        # An unreachable complement means that the model's own constraints imply the hypothesis.
        return Mass(CERTAIN, CERTAIN) if mass.rest.is_bound else mass

    def _fit(self, number: int, complexity: Mass | None) -> Mass:
        region = self._regions[number]
        # With no Bayes factor to give, a density is not worth its cost.
        if self._posterior is None or (complexity is None and region.has_equalities):
            return Mass()
        if complexity == Mass(CERTAIN, CERTAIN) or not (len(region.polytope) or region.curved):
            return Mass(CERTAIN, CERTAIN)
        mass = self._mass(self._posterior, number)
        if mass and mass.whole.error == inf:
            self._cautions.append(self._unfinished("fit", number))
            return Mass()
        return mass or Mass()

    def _mass(self, measure: Measure | None, number: int) -> Mass | None:
        """A region's mass, or None after a caution that says why it has none."""
        try:
            return _mass(measure, self._regions[number]) if measure else Mass()
        except Exhausted:
            self._cautions.append(self._unfinished("complexity", number))
        except (HypothesisError, PriorError) as error:
            self._cautions.append(f"A Bayes factor is withheld. {error}")
        return None

    def _unfinished(self, part: str, number: int) -> str:
        withheld = f"The Bayes factor of {self._statements[number].text[:200]} is withheld, because"
        region, quantities, hint = self._regions[number], self._quantities, ""
        curved = [each.node for each in region.curved if each.is_equality]
        # A linear equality may hold one of a product's factors away from zero.
        alone = (n for n in curved if not region.polytope.zero.columns[quantities.reads(n)].any())
        if any(map(quantities.is_product, alone)):
            return (
                f"{withheld} the prior density of a product is infinite at zero. State a band, as "
                "in abs(a*b) < 0.05, or test each of its factors."
            )
        if curved:
            hint = " A non-linear equality often has none: state a band, as in abs(a*b) < 0.05."
        elif part == "complexity":
            hint = " It may be impossible under the model's bounds and constraints."
        advice = self._advice() or (
            "It lies too far from the draws, or has too many constraints. Check its numbers "
            'against the units of the summary. A default such as prior="bain" reaches any tail.'
        )
        return f"{withheld} its {part} could not be estimated. {advice}{hint}"

    def _advice(self) -> str:
        if self._result.imputations > 1:
            return (
                "Pooled imputations are weighed by their draws alone, so tails get bounds, and an "
                "equality needs a band, as in abs(a) < 0.05."
            )
        if not self._budget.refusals:
            return ""
        return (
            "Some estimates were cut short to save time. To go further, pass "
            f"effort={10 * self._request.effort:g}."
        )

    def _rival_sets(self) -> list[tuple[int, ...]]:
        """Prior weights put all the hypotheses in one set."""
        if self._request.weights or len(self._regions) == 1:
            return [tuple(range(len(self._regions)))]
        own = [[each.node for each in contrasts(s.comparisons)] for s in self._statements]
        draws, size = self._result.draws, 100 + 2 * max(map(len, own))
        theta = draws.theta[:size]
        effects = {name: values[:size] for name, values in draws.effects.items()}
        values = self._quantities.evaluate(list(chain(*own)), theta, effects)
        written = np.hsplit(values, np.cumsum(list(map(len, own)))[:-1])
        planes = ((each.polytope.zero + each.polytope.positive)(theta) for each in self._regions)
        return rival_sets([np.hstack(pair) for pair in zip(written, planes, strict=True)])

    def _complement(
        self, hypotheses: Sequence[Weighed], members: Sequence[int], sets: int
    ) -> Weighed | None:
        """Where none of these holds. Equalities take up no room, so they are left out."""
        chosen = [k for k in members if not hypotheses[k].has_equalities]
        regions = [self._regions[k] for k in chosen]

        def rest(measure: Measure | None, masses: Sequence[Mass]) -> Estimate:
            if measure is None or any(isnan(mass.whole.log) for mass in masses):
                return UNKNOWN
            if len(masses) <= 1:
                return masses[0].rest if masses else CERTAIN
            try:
                return measure.rest(regions, [mass.whole for mass in masses])
            except (Exhausted, HypothesisError):
                return UNKNOWN

        if chosen and not self._leaves_room(regions):
            return None
        refusals = self._budget.refusals
        complexity = rest(self._prior, [hypotheses[k].complexity for k in chosen])
        if complexity.is_bound:
            if self._budget.refusals == refusals:
                return None
            complexity = UNKNOWN
        fit = rest(self._posterior, [hypotheses[k].fit for k in chosen])
        if isnan(fit.log) and isnan(complexity.log):
            return None
        text = "complement" + f" of {listing(f'H{k + 1}' for k in members)}" * (sets > 1)
        return Weighed(text, Mass(fit, CERTAIN), Mass(complexity, CERTAIN))

    def _reads(self, regions: Sequence[Region]) -> Booleans:
        return Event(regions).reads(self._quantities)

    def _flat_priors(self) -> list[str]:
        if not (flat := self._prior.improper(self._reads(self._regions))):
            return []
        names = [self._result.model.parameters[k].name for k in flat]
        rows = dict.fromkeys(self._result.priors[k].row for k in flat)
        return [
            f"Bayes factors are withheld, because the prior is flat on {listing(names)}, which "
            f"leaves the complexity undefined. {advice_on_flat(rows)}\n"
            'Or use a default prior here, such as prior="bain".'
        ]

    def _proper_prior(self, columns: Booleans) -> Measure | None:
        return None if self._prior.improper(columns) else self._prior

    def _leaves_room(self, regions: Sequence[Region]) -> bool:
        if not any(region.curved for region in regions):
            if len(regions) == 1:
                return bool(len(regions[0].polytope))
            if (pieces := self._prior.pieces(regions)) is not None:
                return bool(pieces)
        prior = self._proper_prior(self._reads(regions))
        # That every posterior draw agrees with one hypothesis does not make it certain.
        if prior is None and len(regions) == 1:
            return True
        event = Event(regions, outside=True)
        return any(not each.share(event).is_bound for each in (self._posterior, prior) if each)

    def _imprecision(self, rows: Sequence[Weighed]) -> list[str]:
        cautions = []
        for row in rows:
            if isnan((factor := row.against_unconstrained).log):
                continue
            if factor.is_bound:
                cautions.append(
                    f"The fit of {row.text} is too small to reach, so it and the Bayes factors "
                    f"that use it are bounds. {self._advice()}".rstrip()
                )
            elif factor.error > _IMPRECISE:
                advice = self._advice() or "Check that the fit has converged, and compare seeds."
                cautions.append(
                    f"The Bayes factor of {row.text} is imprecise: its logarithm has a Monte Carlo "
                    f"error of {factor.error:.2f}. {advice}"
                )
        return cautions


def _mass(measure: Measure, region: Region) -> Mass:
    whole = measure.mass(region)
    if region.has_equalities:
        density = measure.mass(region.equalities()) if region.has_inequalities else whole
        return Mass(whole, density, CERTAIN)
    rest = measure.rest([region], [whole])
    # The smaller of p and 1 - p has the smaller absolute error, so the other is found from it.
    if rest.log < whole.log and (whole.error or whole.log > -1e-4):
        whole = rest.opposite()
    return Mass(whole, CERTAIN, rest)
