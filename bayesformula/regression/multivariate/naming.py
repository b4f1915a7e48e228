"""From the names in one response's own regression to brms's names among several."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace

from bayesformula.posterior.model import Axes, Values
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.regression.multivariate.outcome import Outcome
from bayesformula.regression.naming import uncentred_names

_LABEL = re.compile(r"(\w+)\((.*)\)")


class Naming:
    """Puts ``resp`` after a name's class and distributional parameter. If empty, it does nothing.

    Thus ``b_sigma_x`` becomes ``b_sigma_y1_x``, and ``sd_g__x`` becomes ``sd_g__y1_x``. The
    parameters in ``shared`` belong to all the responses, and keep their names.
    """

    def __init__(self, resp: str, outcome: Outcome, shared: Container[str]) -> None:
        self.resp, self._shared = resp, shared
        self._addresses = {each.name: each.address for each in outcome.parameters}
        dpars = {address.dpar for address in self._addresses.values()} - {""}
        factors = {block.factor for block in outcome.structure.groups}
        self._dpars, self._factors = (sorted(each, key=len)[::-1] for each in (dpars, factors))
        own = (*self._addresses, *outcome.effect_axes(), outcome.unknown_name)
        own += tuple(uncentred_names(outcome.structure))
        self._own = {self.name(name): name for name in own}

    def coefficient(self, text: str, dpars: Sequence[str] | None = None) -> str:
        """The name of a coefficient, which starts with its distributional parameter if any."""
        for dpar in self._dpars if dpars is None else dpars:
            if f"{text}_".startswith(f"{dpar}_"):
                return _joined(dpar, self.resp, text[len(dpar) + 1 :])
        return _joined(self.resp, text)

    def address(self, address: Address) -> Address:
        # Correlations of group effects may span responses, so their rows belong to none.
        is_shared = address.class_ == "cor" or address.class_ in self._shared
        return address if is_shared else address._replace(resp=self.resp)

    def parameter(self, own: Parameter) -> Parameter:
        simplex = tuple(map(self.name, own.simplex))
        return replace(
            own, name=self.name(own.name), address=self.address(own.address), simplex=simplex
        )

    def label(self, name: str, label: str) -> str:
        """A scalar's label in the summary."""
        if not self.resp:
            return label
        if found := _LABEL.fullmatch(label):
            return f"{found[1]}({','.join(map(self.coefficient, found[2].split(',')))})"
        return self.name(name) if label == name else self.name(name).partition("_")[2]

    def axes(self, name: str, axes: Axes) -> Axes:
        """An effect's dimensions. Those that are named after the effect follow its new name."""
        old, new = (each.removeprefix("r_") for each in (name, self.name(name)))
        own = (f"{old}__coef", f"{old}__index")
        return {new + key[len(old) :] if key in own else key: each for key, each in axes.items()}

    def named(self, own: Values) -> Values:
        return {self.name(name): draws for name, draws in own.items()}

    def own(self, values: Values) -> Values:
        """The draws of this response's parameters and effects, under its own regression's names."""
        return {own: values[name] for name, own in self._own.items() if name in values}

    def name(self, own: str) -> str:
        if not self.resp or own in self._shared:
            return own
        address = self._addresses.get(own)
        dpars = (
            None if address is None or address.class_ == "cor" else [*filter(None, [address.dpar])]
        )
        for head in (f"{kind}_{factor}" for factor in self._factors for kind in ("sd", "cor", "r")):
            if own == head or own.startswith(f"{head}__"):
                rest = own[len(head) + 2 :].split("__", int(head.startswith("cor")))
                return "__".join([head, *(self.coefficient(each, dpars) for each in rest)])
        stem, bracket, index = own.partition("[")
        head, _, tail = (
            (stem, "", "") if address and address.class_ == stem else stem.partition("_")
        )
        return f"{head}_{self.coefficient(tail, dpars)}{bracket}{index}"


def _joined(*parts: str) -> str:
    return "_".join(filter(None, parts))
