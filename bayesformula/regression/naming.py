"""How a regression's draws are named, ordered and labelled, after brms."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from bayesformula.arrays import Floats
from bayesformula.errors import SpecificationError, listing
from bayesformula.posterior.blocks.simplex import last_shares
from bayesformula.posterior.model import Axes, Section
from bayesformula.posterior.ops import DRAWS, Array, Ops
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.priors.shrinkage import OVERALL
from bayesformula.regression.pairs import pair_labels
from bayesformula.regression.structure import Free, GroupBlock, GroupColumn, Predictor, Structure


def table_dpar(dpar: str) -> str:
    """How the prior table spells a distributional parameter."""
    return "" if dpar.partition("[")[0] == "mu" else dpar


def placed(address: Address, nlpars: Container[str]) -> Address:
    """The table has a column of its own for the parameters of a non-linear formula."""
    return address._replace(dpar="", nlpar=address.dpar) if address.dpar in nlpars else address


def prefixed(dpar: str, name: str) -> str:
    """brms's name for a coefficient of any distributional parameter."""
    return f"{dpar}_{name}" if table_dpar(dpar) else name


def column_label(column: GroupColumn) -> str:
    return prefixed(column.dpar, column.coef) + column.stratum


def intercept_names(dpar: str, predictor: Predictor) -> list[str]:
    """The names of the intercept or thresholds where the predictors are zero."""
    if predictor.cuts:
        return [f"b_{name}" for name in predictor.cuts.names]
    return [] if predictor.intercept is None else [f"b_{prefixed(dpar, 'Intercept')}"]


def uncentred_names(structure: Structure) -> list[str]:
    predictors = structure.predictors.items()
    return [name for dpar, predictor in predictors for name in intercept_names(dpar, predictor)]


def check_names(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SpecificationError(
            f"Two parameters would both be called {listing(repeated)}. Rename a column or a level, "
            "or remove the repeated term."
        )


def uncentred_intercepts(ops: Ops, structure: Structure, theta: Array) -> dict[str, Array]:
    """Every intercept and threshold where the predictors are zero, by name."""
    named: dict[str, Array] = {}
    for dpar, each in structure.predictors.items():
        shift = each.at_means(ops, theta)
        if each.cuts:
            values = each.cuts.values(ops, theta) + shift
            if specific := structure.specific.values():
                values = [values[k] + p.at_means(ops, theta) for k, p in enumerate(specific)]
        else:
            values = [] if each.intercept is None else [theta[each.intercept] - shift]
        named |= {name: values[k] for k, name in enumerate(intercept_names(dpar, each))}
    return named


def scalars(
    structure: Structure, parameters: Sequence[Parameter], theta: Floats
) -> dict[str, Floats]:
    """The intercepts at zero first, and those at the predictors' means last."""
    named = uncentred_intercepts(DRAWS, structure, theta.T)
    order = sorted(
        range(len(parameters)), key=lambda k: parameters[k].address.class_ == "Intercept"
    )
    following = last_shares(parameters, theta)
    for k in order:
        named |= {parameters[k].name: theta[:, k], **following.get(k, {})}
    return named


def coefficient_names(structure: Structure, parameters: Sequence[Parameter]) -> list[str]:
    """The population-level coefficients."""
    return [*uncentred_names(structure), *(p.name for p in parameters if p.address.class_ == "b")]


def effect_axes(structure: Structure, parameters: Sequence[Parameter]) -> dict[str, Axes]:
    """A dimension of levels, named after the factor, then one of coefficients."""
    taken = {"chain", "draw", "obs", *(parameter.name for parameter in parameters)}
    axes: dict[str, dict[str, list[str]]] = {}
    for block in structure.groups:
        levels = f"{block.factor}__level" if block.factor in taken else block.factor
        for column in block.columns:
            coefs = f"{column.effect.removeprefix('r_')}__coef"
            if column.effect not in axes:
                axes[column.effect] = {levels: list(block.all_levels), coefs: []}
            if not (block.stratum and block.stratum.number):
                axes[column.effect][coefs].append(column.coef)
    others = {e.name: {f"{e.name}__index": list(range(1, e.size + 1))} for e in structure.effects}
    return {**axes, **others}


def links(structure: Structure) -> str:
    """The link of each parameter with a formula."""
    links = {name: each.link for name, each in structure.without_curve().predictors.items()}
    links |= dict.fromkeys(structure.logits, structure.family.link)
    return "; ".join(
        f"{n} = {link.name}" for n, link in links.items() if n not in structure.specific
    )


def sections(structure: Structure, parameters: Sequence[Parameter]) -> Iterator[Section]:
    by_title: dict[str, dict[str, str]] = {}
    for site in structure.terms:
        for name, label in site.labels.items():
            by_title.setdefault(site.titles[name], {})[name] = label
    if residuals := structure.residuals:
        by_title["Correlation Structures"] = {
            parameters[k].name: v for k, v in residuals.labels.items()
        }
    for block in structure.groups:
        title = f"Multilevel Hyperparameters, ~{block.factor} ({len(block.all_levels)} levels)"
        rows = by_title.setdefault(title, {})
        rows |= {parameters[position].name: label for position, label in _group_labels(block)}
    by_title["Shrinkage Hyperparameters"] = {
        p.name: p.name for p in parameters if p.address.class_ in OVERALL
    }
    by_title["Regression Coefficients"] = {
        name: name.partition("_")[2] for name in coefficient_names(structure, parameters)
    }
    further = [dpar.position for dpar in structure.dpars.values() if isinstance(dpar, Free)]
    further += structure.cuts.gaps if structure.cuts else ()
    by_title["Further Distributional Parameters"] = {
        parameters[k].name: parameters[k].name for k in further
    }
    if structure.shares and isinstance(structure.dpars[structure.shares[0]], Free):
        by_title["Further Distributional Parameters"] |= {n: n for n in structure.shares}
    if baseline := structure.baseline:
        by_title["Baseline Hazard"] = {n: n for n in parameters[baseline.members[0]].simplex}
    return (Section(title, rows) for title, rows in by_title.items() if rows)


def _group_labels(block: GroupBlock) -> Iterator[tuple[int, str]]:
    labels = list(map(column_label, block.columns))
    yield from ((c.sd, f"sd({label})") for c, label in zip(block.columns, labels, strict=True))
    yield from zip(block.correlations, pair_labels("cor", labels), strict=False)
    yield from [] if block.df is None else [(block.df, "df")]
