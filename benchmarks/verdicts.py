"""Whether a run counts and whether it meets its target, as cells of a table."""

from math import nan

from tabulate import tabulate

from benchmarks.harness import Measured


def agrees(formula: str, runs: dict[str, Measured]) -> bool:
    """Whether our means lie within 0.2 of the peer's SDs and our SDs within 15%.

    brms and Stan have our priors. Without them only means are compared, as bambi's model differs.
    """
    ours = runs["ours"]
    finished = {tool: run for tool, run in runs.items() if "summary" in run}
    if not (peer := finished.get("brms") or finished.get("stan") or finished.get("nuts")):
        theirs = finished.get("bambi", {}).get("summary", {})
        shared = ours["summary"].keys() & theirs.keys()
        return all(abs(ours["summary"][n][0] - theirs[n][0]) < 0.3 * theirs[n][1] for n in shared)
    names = {name: name for name in peer["summary"]}
    if "stan" in finished and not names.keys() <= ours["summary"].keys():
        names = _stan_names(formula, list(ours["summary"]))
    error = (1 / peer["ess"] + 1 / ours["ess"]) ** 0.5
    for our_name, their_name in names.items():
        (mean, sd), (their_mean, their_sd) = ours["summary"][our_name], peer["summary"][their_name]
        if abs(mean - their_mean) > (0.2 + 2 * error) * their_sd:
            return False
        if abs(sd / their_sd - 1) > 0.15 + 2**0.5 * error:
            return False
    return ours["rhat"] < 1.01


def widest_gap(ours: Measured, other: Measured) -> float:
    """The largest distance between our means and those that the other has, in its SDs."""
    theirs = other.get("summary", {})
    gaps = (abs(ours["summary"][name][0] - mean) / sd for name, (mean, sd) in theirs.items() if sd)
    return max(gaps, default=nan)


def _stan_names(syntax: str, ours: list[str]) -> dict[str, str]:
    """What ``cfa.stan`` calls our loadings, residual variances and size of minor factors."""
    markers = [line.split("+")[0].replace(" ", "") for line in syntax.split(";")]
    vectors = {
        "loading": [name for name in ours if "=~" in name and name not in markers],
        "variance": [name for name in ours if name.startswith("x") and "~~" in name],
        "rmse": [name for name in ours if name == "rmse"],
    }
    return {
        name: f"{vector}[{k + 1}]"
        for vector, names in vectors.items()
        for k, name in enumerate(names)
    }


def against(ratio: float, target: float, *, at_most: bool = False) -> str:
    if ratio != ratio:
        return ""
    met = ratio <= target if at_most else ratio >= target
    aim = f"{'at most ' if at_most else ''}{target:g}"
    return f"{ratio:.1f}x ({aim}: {'met' if met else '**not met**'})"


def table(header: list[str], rows: list[list[str]]) -> str:
    return tabulate(rows, header, "github", disable_numparse=True)
