"""One list of parameters for all the responses, and what ties the responses together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesformula import limits
from bayesformula.arrays import Booleans, Integers
from bayesformula.errors import LimitError, SpecificationError, UnsupportedError
from bayesformula.posterior.model import Values
from bayesformula.priors.parameters import Address, CorrelationBlock, Parameter
from bayesformula.priors.resolved import Prior
from bayesformula.regression.multivariate.naming import Naming
from bayesformula.regression.multivariate.outcome import Outcome
from bayesformula.regression.multivariate.paths import predicting
from bayesformula.regression.naming import check_names
from bayesformula.regression.pairs import pair_parameters
from bayesformula.regression.structure import GroupBlock, GroupColumn
from bayesformula.regression.terms.imputed import gaps_key


@dataclass(frozen=True, kw_only=True, eq=False)
class Member:
    """An outcome within the whole model.

    Attributes
    ----------
    places
        Where each of its own parameters is in theta.
    rows
        Which of the model's fitted rows it has.
    imputed
        For each ``mi(x)``, the name of the draws of x.
    """

    outcome: Outcome
    naming: Naming
    places: Integers
    rows: Booleans
    imputed: Mapping[str, str]

    @property
    def resp(self) -> str:
        return self.naming.resp

    @property
    def unknown_name(self) -> str:
        return self.naming.name(self.outcome.unknown_name)

    @property
    def parameters(self) -> list[Parameter]:
        return list(map(self.naming.parameter, self.outcome.parameters))

    @property
    def has_true_values(self) -> bool:
        """Whether its unknown responses must be sampled, and cannot be integrated out."""
        outcome = self.outcome
        return outcome.errors is not None or bool(outcome.is_source and outcome.missing.any())

    def priors(self, priors: Sequence[Prior]) -> list[Prior]:
        return [priors[k] for k in self.places]

    def values(self, values: Values) -> dict[str, Any]:
        """The draws that its own regression predicts from."""
        gaps = {gaps_key(x): values[name] for x, name in self.imputed.items() if name in values}
        return {**self.naming.own(values), **gaps}

    def key(self, column: GroupColumn) -> tuple[str, int, str]:
        """That of one of its own group columns, among all the responses'."""
        return self.naming.name(column.effect), column.place, column.stratum


class Layout:
    """The responses' own parameters in turn, then the correlations between responses.

    Attributes
    ----------
    groups
        Holds every response's group blocks, with those that share an ID as one.
    joined
        The blocks that span responses.
    rescor, nu
        Positions in theta: of the residual correlations, and of a joint Student t's ``nu``.
    """

    def __init__(self, outcomes: Mapping[str, Outcome], *, rescor: bool) -> None:
        self.parameters: list[Parameter] = []
        self._positions: dict[str, int] = {}
        self.rows = np.any([each.design.fitted.complete for each in outcomes.values()], axis=0)
        shared = ("nu",) if rescor else ()
        namings = {r: Naming(r, each, shared) for r, each in outcomes.items()}
        sources = {o.reader.column: namings[r].name(o.unknown_name) for r, o in outcomes.items()}
        self.members = [
            Member(
                outcome=outcome,
                naming=namings[resp],
                places=np.array(
                    [self._add(namings[resp].parameter(p)) for p in outcome.parameters]
                ),
                rows=outcome.design.fitted.complete[self.rows],
                imputed={name: sources[name] for name in outcome.reader.imputed},
            )
            for resp, outcome in outcomes.items()
        ]
        check_names([p.name for m in self.members for p in m.parameters if p.name not in shared])
        self.blocks = [
            replace(block, members=tuple(member.places[list(block.members)].tolist()))
            for member in self.members
            for block in member.outcome.blocks
        ]
        self.joined: list[GroupBlock] = []
        first = self.members[0].outcome.structure
        self.groups = replace(first, dpars={}, groups=tuple(self._group_blocks()))
        self.rescor = self._matrix("rescor", Address("rescor"), list(outcomes)) if rescor else ()
        self.nu = self._positions.get("nu") if rescor else None

    def links(self, member: Member) -> bool:
        """Whether a response's likelihood is other than that of an ordinary regression."""
        joined = {column.key for block in self.joined for column in block.columns}
        own = member.outcome.structure.group_columns
        is_joined = not joined.isdisjoint(map(member.key, own))
        return bool(self.rescor or is_joined or member.imputed or member.has_true_values)

    @property
    def has_paths(self) -> bool:
        """Whether one response predicts another."""
        return any(predicting({m.resp: m.outcome.reader for m in self.members}).values())

    def _add(self, parameter: Parameter) -> int:
        if parameter.name not in self._positions:
            if len(self.parameters) >= limits.PARAMETERS:
                raise LimitError(
                    f"The model has more parameters than the limit of {limits.PARAMETERS:,}. Use "
                    "fewer terms, or fewer responses with correlations between them."
                )
            self._positions[parameter.name] = len(self.parameters)
            self.parameters.append(parameter)
        return self._positions[parameter.name]

    def _matrix(self, head: str, address: Address, labels: Sequence[str]) -> tuple[int, ...]:
        """A correlation matrix, which takes over any block within it."""
        members = tuple(map(self._add, pair_parameters(head, address, labels)))
        self.blocks = [block for block in self.blocks if not {*block.members} & {*members}]
        self.blocks.append(CorrelationBlock(len(labels), members))
        return members

    def _group_blocks(self) -> Iterator[GroupBlock]:
        by_id: dict[tuple[object, object], list[GroupBlock]] = {}
        for member in self.members:
            for block in member.outcome.structure.groups:
                term = member.outcome.design.groups[block.columns[0].source[0]]
                key = term.id, block.stratum and block.stratum.number
                by_id.setdefault(key if term.id else (block, 0), []).append(_placed(block, member))
        for (label, _), (first, *others) in by_id.items():
            if not others:
                yield first
                continue
            for other in (each for each in others if each.grouping != first.grouping):
                raise SpecificationError(
                    f"The id {label!r} joins terms of {first.factor!r} and {other.factor!r}. Terms "
                    "that share an id must share their grouping factor, and any options of gr()."
                )
            if first.df is not None:
                raise UnsupportedError(
                    f'The id {label!r} joins responses, which gr(dist = "student") cannot do.'
                )
            columns = tuple(column for block in (first, *others) for column in block.columns)
            head = f"sd_{first.factor}__"
            labels = [self.parameters[each.sd].name.removeprefix(head) for each in columns]
            pairs = self._matrix(f"cor_{first.factor}", Address("cor", group=first.factor), labels)
            self.joined.append(replace(first, columns=columns, correlations=pairs))
            yield self.joined[-1]


def _placed(block: GroupBlock, member: Member) -> GroupBlock:
    """A response's own block, under the whole model's names and positions."""
    columns = tuple(
        replace(each, sd=int(member.places[each.sd]), effect=member.key(each)[0])
        for each in block.columns
    )
    correlations = tuple(member.places[list(block.correlations)].tolist())
    df = None if block.df is None else int(member.places[block.df])
    return replace(block, columns=columns, correlations=correlations, df=df)
