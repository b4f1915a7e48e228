"""The likelihood of responses that depend on each other.

They may do so through group effects with a shared ID, through correlated residuals, or through
``mi()``. The density is the plain one, in the coordinates that the responses' own pilots suggest.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.distributions.links import IDENTITY
from bayesformula.distributions.priors import CONSTANT
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.engine.vectors import add_dot, product
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.likelihood.normal import NormalResponse
from bayesformula.regression.likelihood.row_density import add_rows, add_unknown_rows
from bayesformula.regression.multivariate.cross_products import CrossProducts, is_reducible
from bayesformula.regression.multivariate.guide import Guide
from bayesformula.regression.multivariate.joint_pilot import JointPilot
from bayesformula.regression.multivariate.layout import Layout, Member
from bayesformula.regression.multivariate.rescor import CorrelatedRows, scales
from bayesformula.regression.multivariate.side_by_side import Part, SideBySide
from bayesformula.regression.multivariate.true_values import Guess, TrueValues, evidence
from bayesformula.regression.terms.imputed import Gaps, gaps_key
from bayesformula.regression.transforms.conditionals import approximate, to_coordinates, to_effects

# Only the first guide may move a nu that all the responses share. The others assume this value.
_GUIDES_NU = 5.0
_LEAST_CURVATURE = 0.5


@dataclass
class _Walk:
    """What the variates stand for: effects by name, the groups' vector, and the predictors."""

    groups: Slots
    named: dict[str, Slots] = field(default_factory=dict)
    effects: dict[Member, dict[Hashable, object]] = field(default_factory=dict)
    predictors: dict[Member, dict[str, Slots]] = field(default_factory=dict)
    guesses: dict[Member, Guess] = field(default_factory=dict)


class LinkedLikelihood(Likelihood):
    """The variates are the terms', then the group effects', then the unknown responses'.

    ``members`` has each response after those that predict it.
    """

    def __init__(self, layout: Layout, members: Sequence[Member], priors: Sequence[Prior]) -> None:
        self._layout, self._size = layout, len(priors)
        keys = {m.key(c) for m in members for c in m.outcome.structure.group_columns}
        blocks = tuple(block for block in layout.groups.groups if block.columns[0].key in keys)
        self._groupings = Groupings(replace(layout.groups, groups=blocks))
        self._rescor = CorrelatedRows(layout, priors) if layout.rescor else None
        self._normal = {} if self._rescor else dict(_reduced(members))
        held = list(priors)
        if layout.nu is not None:
            held[layout.nu] = replace(
                priors[layout.nu],
                distribution=CONSTANT,
                arguments=(_GUIDES_NU,),
                lower=_GUIDES_NU,
                upper=_GUIDES_NU,
            )
        self._adopt([Guide(m, m.priors(held if k else priors)) for k, m in enumerate(members)])

    def _adopt(self, guides: Sequence[Guide]) -> None:
        """Make the coordinates."""
        self._guides, self._members = guides, [guide.member for guide in guides]
        parts = [Part(guide, guide.member.places) for guide in reversed(guides)]
        self._apart = apart = SideBySide(parts, self._size)
        self.cases, self.cautions = apart.cases, apart.cautions
        self._true = {m: TrueValues(m.outcome) for m in self._members if m.has_true_values}
        sizes = [*(guide.size for guide in guides), self._groupings.size]
        self._ends = np.cumsum([0, *sizes, *(len(each.rows) for each in self._true.values())])
        self.tuning = _tuning(apart.tuning, self._layout)

        self._pilot = pilot = JointPilot(self._groupings, guides, self._size)
        self._conditionals = approximate(self._groupings, pilot.apart()) if sizes[-1] else []
        structures = [member.outcome.structure for member in self._members]
        is_linear = all(each.family.link is IDENTITY and not each.curve for each in structures)
        if self._rescor and sizes[-1] and is_linear:
            mu, sigma = self._at_centre(self._moments).reshape(2, len(guides), -1)
            y, is_robust = np.array([each.response.y for each in structures]), self._layout.nu
            found = pilot.correlated(y - mu, sigma, is_robust=is_robust is not None)
            self._conditionals = approximate(self._groupings, found)
        for member, true in self._true.items():
            true.calibrate(self._at_centre(partial(_mu, member)))
        for number in range(len(self._true)):
            self._standardise(number)

    def start(self) -> Start:
        start, layout = self._apart.start(), self._layout
        start.spread[list(layout.rescor)] = self.cases**-0.5
        for block in layout.joined:
            start.spread[list(block.correlations)] = len(block.levels) ** -0.5
        signs = np.sign(np.random.default_rng(0).standard_normal(self._ends[-1]))
        return replace(start, variate_noise=signs)

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        return self._apart.further_starts(peak, rng)

    def around(self, peak: Floats, *, is_alone: bool) -> Self:
        remade = copy(self)
        remade._adopt([g.around(peak[g.member.places], is_alone=is_alone) for g in self._guides])
        return remade

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        return self._apart.arrange(tape, theta, variates[:0])

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        if self._rescor:
            walk = self._walk(tape, theta, variates, self._members * (not self._rescor.is_reduced))
            return self._rescor.add_to(tape, theta, walk.effects, walk.predictors)
        walk = self._walk(
            tape, theta, variates, [m for m in self._members if m not in self._normal]
        )
        for member, (normal, products) in self._normal.items():
            precision = normal.add_normaliser(tape, own := theta[member.places])
            halves = products.halves(tape, 0, own, walk.effects[member])
            add_dot(tape, -0.5, halves[0], product(tape, halves[1], precision))
        for member, predictors in walk.predictors.items():
            outcome, own = member.outcome, theta[member.places]
            is_known = ~outcome.missing & (outcome.errors is None)
            add_rows(tape, outcome.weighted(is_known).without_curve(), own, predictors)
            if member in self._true:
                structure, y = outcome.structure.without_curve(), walk.named[member.unknown_name]
                add_unknown_rows(tape, structure, own, predictors, outcome.unknown, y)
        return None

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        sizes: dict[str, int] = {}

        def stages(tape: Tape, theta: Slots, variates: Slots) -> Slots:
            walk = self._walk(tape, theta, variates, self._members if self._true else ())
            sizes.update({name: len(slots) for name, slots in walk.named.items()})
            return Slots.join([*walk.named.values(), walk.groups])

        if not self._ends[-1]:
            return {}
        *own, groups = np.hsplit(
            evaluate(stages, theta, variates), np.cumsum([*sizes.values()], dtype=int)
        )
        named = self._groupings.named(groups) if self._groupings.size else {}
        return {**named, **dict(zip(sizes, own, strict=True))}

    def variates(self, theta: Floats, effects: Values) -> Floats:
        """Each kind is found given those before it."""
        found, count = np.zeros((len(theta), self._ends[-1])), len(self._guides)
        for k, guide in enumerate(self._guides):
            own = theta[:, guide.member.places], guide.member.naming.own(effects)
            found[:, self._span(k)] = guide.term_variates(*own)

        def of_groups(tape: Tape, theta: Slots, variates: Slots, vector: Slots) -> Slots:
            extended = self._terms(tape, theta, variates)[1]
            return to_coordinates(tape, self._conditionals, extended, vector)

        if self._groupings.size:
            vectors = self._groupings.vectors(effects)
            found[:, self._span(count)] = evaluate(of_groups, theta, found, vectors)
        for k, (member, true) in enumerate(self._true.items(), count + 1):

            def of_values(
                tape: Tape, theta: Slots, z: Slots, y: Slots, m: Member = member
            ) -> Slots:
                return self._true[m].variates(
                    tape, self._walk(tape, theta, z, self._members).guesses[m], y
                )

            y = true.unbounded(effects[member.unknown_name])
            found[:, self._span(k)] = evaluate(of_values, theta, found, y)
        return found

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        """Unknown predictors, or an instrument, move the slopes from those of the guides."""
        is_moved = self._true or (self._rescor and self._layout.has_paths)
        return {} if is_moved else self._apart.estimates()

    def _span(self, number: int) -> slice:
        return slice(*self._ends[number : number + 2])

    def _terms(
        self, tape: Tape, theta: Slots, variates: Slots
    ) -> tuple[list[dict[str, Slots]], Slots]:
        """Each response's terms' effects, and the joint pilot's theta."""
        found = [
            guide.term_effects(tape, theta[guide.member.places], variates[self._span(k)])
            for k, guide in enumerate(self._guides)
        ]
        weights = (
            own[e.name] for g, own in zip(self._guides, found, strict=True) for e in g.smooths
        )
        return found, Slots.join([theta, *weights])

    def _walk(
        self, tape: Tape, theta: Slots, variates: Slots, predicted: Sequence[Member]
    ) -> _Walk:
        """Add the variates' prior density, and the Jacobians of the unknown responses."""
        (terms, extended), count = self._terms(tape, theta, variates), len(self._guides)
        walk = _Walk(to_effects(tape, self._conditionals, extended, variates[self._span(count)]))
        effects = walk.effects
        for member, own in zip(self._members, terms, strict=True):
            walk.named |= {member.naming.name(name): slots for name, slots in own.items()}
            columns = member.outcome.structure.group_columns
            effects[member] = {
                c.key: walk.groups[self._groupings.places[member.key(c)]] for c in columns
            }
            effects[member].update(own.items())
        spans = {member: self._span(k) for k, member in enumerate(self._true, count + 1)}
        for member in predicted:
            structure, given = member.outcome.structure, theta[member.places]
            walk.predictors[member] = predictors = {
                name: structure.linear_predictor(TapeOps(tape), name, given, effects[member])
                for name in structure.without_curve().predictors
            }
            if (true := self._true.get(member)) is None:
                continue
            column, z = str(member.outcome.reader.column), variates[spans[member]]
            takers = [each for each in self._members if column in each.imputed]
            others = [
                found
                for m in takers
                for found in evidence(tape, m.outcome, theta[m.places], effects[m], column, len(z))
            ]
            walk.guesses[member] = guess = true.guess(tape, given, predictors["mu"], others)
            walk.named[member.unknown_name] = values = true.values(tape, guess, z)
            for taker in takers:
                effects[taker][gaps_key(column)] = Gaps(taker.outcome.sources[column], values)
        return walk

    def _moments(self, tape: Tape, theta: Slots, walk: _Walk) -> Slots:
        pairs = walk.predictors.items()
        sigmas = (scales(tape, member, theta[member.places], own) for member, own in pairs)
        return Slots.join([*(own["mu"] for _, own in pairs), *sigmas])

    def _at_centre(self, read: Callable[[Tape, Slots, _Walk], Slots]) -> Floats:
        def stages(tape: Tape, theta: Slots, variates: Slots) -> Slots:
            return read(tape, theta, self._walk(tape, theta, variates, self._members))

        centre = self._pilot.theta[None, : self._size], np.zeros((1, self._ends[-1]))
        return evaluate(stages, *centre)[0]

    def _standardise(self, number: int) -> None:
        """Centre and scale one response's unknown values, by the density's slope to either side.

        The rows are independent, so two probes serve them all.
        """
        tape, true = Tape(self._size + self._ends[-1]), list(self._true.values())[number]
        self.add_to(tape, tape.inputs[: self._size], tape.inputs[self._size :])
        span, probes = self._span(len(self._guides) + 1 + number), np.zeros((2, self._ends[-1]))
        probes[:, span] = [[-1.0], [1.0]]
        points = np.hstack([np.tile(self._pilot.theta[: self._size], (2, 1)), probes])
        heights, gradients = tape.program().gradient(points)
        if np.isfinite(heights).all():
            below, above = gradients[:, self._size :][:, span]
            curvature = np.maximum((below - above) / 2, _LEAST_CURVATURE)
            true.shift, true.scale = (
                np.clip((below + above) / 2 / curvature, -3, 3),
                curvature**-0.5,
            )


def _reduced(
    members: Sequence[Member],
) -> Iterator[tuple[Member, tuple[NormalResponse, CrossProducts]]]:
    """The normal responses whose cross-products are sufficient."""
    for member in (member for member in members if not member.has_true_values):
        structure = member.outcome.weighted(~member.outcome.missing)
        if is_reducible(structure) and (normal := NormalResponse.of(structure)):
            rows = np.flatnonzero(normal.weights)
            yield member, (normal, CrossProducts([structure], [normal.y], rows, normal.weights))


def _mu(member: Member, tape: Tape, theta: Slots, walk: _Walk) -> Slots:
    return walk.predictors[member]["mu"]


def _tuning(apart: Tuning, layout: Layout) -> Tuning:
    """Shorter steps where there are few levels for the correlations between responses."""
    levels_each = min((len(b.levels) / len(b.columns) for b in layout.joined), default=np.inf)
    least = 0.95 if levels_each < 8 else 0.9 if levels_each < 20 else 0.8
    return Tuning(warmup=max(apart.warmup, 300), target_accept=max(apart.target_accept, least))
