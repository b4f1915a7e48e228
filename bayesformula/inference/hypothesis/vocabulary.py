"""The names that a hypothesis may use, and what each means."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from unicodedata import normalize

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.errors import HypothesisError, listing
from bayesformula.posterior.model import Values
from bayesformula.posterior.names import cell_name
from bayesformula.posterior.result import Result
from bayesformula.syntax.arithmetic import Linear, names
from bayesformula.syntax.hypothesis import Comparison, Statement, Term
from bayesformula.syntax.tree import Node, name_node

_CENTRED = re.compile(r"Intercept(?=$|\[)")
_STANDARDISED = re.compile(r"std\((.*)\)", re.DOTALL)


class Vocabulary:
    """Names as users write them, each a linear function of the fit's own *quantities*.

    A quantity is a scalar among the draws, one effect, or a standardised value.
    """

    def __init__(self, result: Result) -> None:
        self._result, model = result, result.model
        self._names = model.names()
        self._effects = {
            cell_name(effect, labels): (effect, place)
            for effect, axes in model.effect_axes().items()
            for place, labels in enumerate(product(*axes.values()))
        }
        own = [*result.draws.scalars, *self._effects]
        others = _other_spellings(result, self._names.spellings(own))
        self._spellings = others | dict(zip(own, own, strict=True))
        accented = {
            form: name
            for text, name in self._spellings.items()
            for form in (normalize("NFC", text), normalize("NFD", text))
        }
        self._spellings = accented | self._spellings
        # As in brms, the intercept is the one that the summary shows.
        for name in own:
            if _CENTRED.match(name) and f"b_{name}" in result.draws.scalars:
                self._spellings[name] = f"b_{name}"
                self._spellings[_CENTRED.sub("Intercept_centered", name)] = name
        self._fixed, self.cells = self._names.constants(), self._names.cells()

    @property
    def names(self) -> list[str]:
        return [*self._spellings, *self._fixed, *(self.cells.names if self.cells else ())]

    def read(
        self, statements: Sequence[Statement]
    ) -> tuple[list[Statement], dict[str, Linear], list[str]]:
        """The hypotheses, what their names mean, and notes on any that could mislead.

        Each is read alone. Where one uses a coefficient's name for a cell mean, that use is
        renamed, so that the others keep the coefficient.
        """
        meanings: dict[str, Linear] = {}
        found, notes = [], []
        for statement in statements:
            sides = (side for each in statement.comparisons for side in (each.left, each.right))
            written = dict.fromkeys(use.name for side in sides for use in names(side.node))
            cells, own = self.cells.meanings(written, self._spellings) if self.cells else ({}, [])
            keys = {name: f"{name} as a cell" for name in cells if name in self._spellings}
            found.append(_renamed(statement, keys))
            meanings |= {keys.get(name, name): meaning for name, meaning in cells.items()}
            others, more = self._meanings([name for name in written if name not in cells])
            meanings |= others
            notes += [*(f"In {statement.text}: {note}" for note in own), *more]
        return found, meanings, notes

    def _meanings(self, written: Collection[str]) -> tuple[dict[str, Linear], list[str]]:
        meanings, notes = {}, []
        for name in written:
            inner = _STANDARDISED.fullmatch(name) if name not in self._spellings else None
            meanings[name] = self._standardised(inner[1]) if inner else self._plain(name)
        if any(_CENTRED.match(name) and self._spellings.get(name) != name for name in written):
            notes.append(
                "Intercept stands for b_Intercept, as in the summary. The intercept at the "
                "predictors' means is Intercept_centered."
            )
        return meanings, notes

    def values(self, quantities: Collection[str], theta: Floats, effects: Values) -> Values:
        """The quantities at each row of theta, with the effects that go with it."""
        model = self._result.model
        with np.errstate(all="ignore"):
            values = dict(model.scalars(self._result.priors, theta, effects))
            for name in self._effects.keys() & quantities:
                effect, place = self._effects[name]
                values[name] = effects[effect].reshape(len(theta), -1)[:, place]
            if not values.keys() >= set(quantities):
                scaled = self._names.standardised_values({**values, **effects})
                values |= {f"std({name})": value for name, value in scaled.items()}
        if missing := [name for name in quantities if name not in values]:
            raise HypothesisError(f"There is no standardised value {listing(missing)}.")
        return {name: values[name] for name in quantities}

    def _standardised(self, name: str) -> Linear:
        return self._names.standardised(self._spellings.get(name, name), name)

    def _plain(self, name: str) -> Linear:
        if name in self._spellings:
            return Linear(0.0, {self._spellings[name]: 1.0})
        return Linear(self._fixed[name])


def _renamed(statement: Statement, keys: Mapping[str, str]) -> Statement:
    def node(old: Node) -> Node:
        if old.kind == "name" and old.name in keys:
            return name_node(keys[old.name], old.span)
        children = tuple(map(node, old.children))
        # A node's text is its identity.
        text = f"{old.text} of {', '.join(child.text for child in children)}"
        return old if children == old.children else replace(old, text=text, children=children)

    def term(old: Term) -> Term:
        return replace(old, node=node(old.node))

    comparisons = (
        Comparison(term(c.left), c.relation, term(c.right)) for c in statement.comparisons
    )
    return replace(statement, comparisons=tuple(comparisons))


def _other_spellings(result: Result, own: Mapping[str, str]) -> dict[str, str]:
    """Coefficients without ``b_``, interactions in any order, and the model's own spellings."""
    spellings = {}
    for parameter in result.model.parameters:
        if (coef := parameter.address.coef) and parameter.name.startswith("b_"):
            for alias in parameter.aliases:
                name = parameter.name.removesuffix(coef) + alias
                spellings[name] = spellings[name.removeprefix("b_")] = parameter.name
    spellings |= own
    return spellings | {name[2:]: name for name in result.draws.scalars if name.startswith("b_")}
