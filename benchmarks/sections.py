"""Each section of the benchmark: what it measures, and its tables against the targets."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace

from tabulate import tabulate

from benchmarks import cases
from benchmarks.cases import CASES, LARGE, Case
from benchmarks.harness import ROOT, Harness, Measured

_NAMES = {"ours": "bayesformula", "bambi": "bambi", "pymc": "PyMC", "stan": "Stan"}


def fits(harness: Harness) -> Iterator[str]:
    speed, start, ratios, versions = [], [], [], set()
    for case in CASES.values():
        job = harness.job(case)
        scripts = [tool for tool in ("ours", *case.peers) if tool != "stan"]
        cold = {tool: harness.run(tool, "fits", job, refits=0) for tool in scripts}
        warm = {t: harness.run(t, "fits", job, refits=5 if t == "ours" else 3) for t in scripts}
        if stan := harness.run("stan", "fits", job):
            cold["stan"] = warm["stan"] = stan
        rates = {tool: run["ess"] / run["seconds"] for tool, run in warm.items() if "ess" in run}
        agrees = _agrees(case, warm)
        ratio = rates["ours"] / max(list(rates.values())[1:], default=float("nan"))
        ratios += [ratio] if agrees else []
        runs = (_speed(warm.get(tool)) for tool in ("ours", case.peers[0], "stan"))
        ours, python, in_stan = runs
        python = "" if case.peers[0] == "stan" else f"{_NAMES[case.peers[0]]} {python}"
        verdict = _against(ratio, case.target) if agrees else "posteriors differ"
        speed.append([case.title, ours, python, in_stan, verdict])
        versions |= {stan["version"]} if stan and "version" in stan else set()
        if "bambi" in warm:
            times = [run["first"] for run in (warm["ours"], warm["bambi"])]
            first = {tool: run["first"] for tool, run in cold.items() if "first" in run}
            brms = first.get("stan", float("nan"))
            start.append(
                [
                    case.title,
                    "{:.1f} / {:.1f}".format(*times),
                    _against(times[1] / times[0], 2),
                    f"{first['ours']:.1f} / {first['bambi']:.1f} / {brms:.0f}",
                    _against(first["bambi"] / first["ours"], 1),
                    _against(brms / first["ours"], 2),
                    f"{warm['ours']['megabytes']:.0f} / {warm['bambi']['megabytes']:.0f}",
                ]
            )
        else:
            start.append(
                [
                    case.title,
                    f"{warm['ours']['first']:.1f}",
                    "",
                    f"{cold['ours']['first']:.1f}",
                    "",
                    "",
                    f"{warm['ours']['megabytes']:.0f}",
                ]
            )
    yield "## A further fit"
    yield "Seconds and effective samples. " + "".join(f"Stan is {each}." for each in versions)
    yield _table(["Model", "bayesformula", "Python peer", "Stan", "ESS/s over the best"], speed)
    yield f"Geometric mean: {_against(statistics.geometric_mean(ratios), 20)}."
    yield "## A new script"
    yield "Seconds from import to summary: bayesformula / bambi / brms."
    header = ["Model", "Warm cache", "Over bambi", "Empty cache", "Over bambi", "Over brms"]
    yield _table([*header, "Peak MB"], start)


def calls(harness: Harness) -> Iterator[str]:
    yield "## Other calls"
    for name, details in {
        "sleep": {"effect": "Days", "hypothesis": "Days > 10; Days = 10"},
        "mald": {"effect": "PhonLev_c", "hypothesis": "IsWordword < IsWordpseudo"},
    }.items():
        job = harness.job(CASES[name])
        ours, bambi = (harness.run(tool, "calls", job, **details) for tool in ("ours", "bambi"))
        rows = []
        for call, seconds in ours["calls"].items():
            peer = bambi["calls"].get(call)
            target = 10 if call == "prior predictive" else 2
            compared = (
                [f"{1000 * peer:.1f}", _against(peer / seconds, target)] if peer else ["", ""]
            )
            rows.append([call, f"{1000 * seconds:.1f}", *compared])
        memory = f"{ours['megabytes']:.0f} MB against bambi's {bambi['megabytes']:.0f}"
        yield f"{CASES[name].title}. Peak memory over all the calls: {memory}."
        yield _table(["Call", "bayesformula (ms)", "bambi (ms)", "Ratio"], rows)


def growth(harness: Harness) -> Iterator[str]:
    def by_subject(rows: int, subjects: int, family: str) -> Case:
        case = cases.crossed(rows, subjects, 100)
        return replace(case, formula="RT_log ~ word * distance + (word | Subject)", family=family)

    pairs = {
        "Rows, Gaussian with slopes by subject": [
            (by_subject(n, 50, "gaussian"), 1000) for n in (10**4, 10**5)
        ],
        "Rows, Student t with slopes by subject": [
            (by_subject(n, 50, "student"), 1000) for n in (2000, 20_000)
        ],
        "Groups, Gaussian, 20,000 rows": [
            (by_subject(20_000, n, "gaussian"), 1000) for n in (100, 1000)
        ],
        "Draws, Holzinger-Swineford CFA": [(CASES["cfa"], n) for n in (1000, 10_000)],
    }
    rows = []
    for title, pair in pairs.items():
        small, large = (harness.run("ours", "size", harness.job(c), draws=n) for c, n in pair)
        # Below a few megabytes the allocator's own behaviour decides the figure.
        memory = max(large["added"], 5) / max(small["added"], 5)
        rows.append(
            [
                title,
                f"{small['seconds']:.2f} to {large['seconds']:.2f}",
                _against(large["seconds"] / small["seconds"], 12, at_most=True),
                f"{small['added']:.0f} to {large['added']:.0f}",
                _against(memory, 12, at_most=True),
            ]
        )
    yield "## Ten times the size"
    yield _table(["What grows", "Seconds", "Ratio", "Added MB", "Ratio"], rows)


def singles(harness: Harness) -> Iterator[str]:
    job = harness.job(CASES["mald"])
    table = min(harness.run("ours", "table", job)["seconds"] for _ in range(3))
    imports = min(harness.run("bambi", "imports", job)["seconds"] for _ in range(3))
    big = harness.run("ours", "million", job)
    ours = harness.run("ours", "many", job, count=200)["seconds"]
    bambi = 10 * harness.run("bambi", "many", job, count=20)["seconds"]
    references = str(ROOT / "tests/reference/hypotheses.json")
    ratios = harness.run("ours", "hypotheses", job, references=references)["ratios"]
    few, lots = (
        harness.run("ours", "size", harness.job(cases.factors(3, 3, n)), draws=1000)
        for n in (300, 100_000)
    )
    rows = [
        [
            "get_prior in a new process, against importing bambi",
            f"{table:.2f} s, {imports:.2f} s",
            _against(imports / table, 1),
        ],
        [
            "A million rows by 20, against NumPy's QR plus a small fit",
            f"{big['seconds']:.2f} s, {big['qr']:.2f} + {big['small']:.2f} s",
            _against(big["seconds"] / (big["qr"] + big["small"]), 4, at_most=True),
        ],
        [
            "Its added memory, against the design matrix",
            f"{big['added']:.0f} MB, {big['design']:.0f} MB",
            _against(big["added"] / big["design"], 4, at_most=True),
        ],
        [
            "Gradients in a CFA of 100,000 rows, against 300",
            "; ".join(f"{run['steps']:,} in {run['seconds']:.2f} s" for run in (lots, few)),
            _against(lots["steps"] / few["steps"], 1, at_most=True),
        ],
        [
            "200 refits, against ten times 20 of bambi's",
            f"{ours:.1f} s, {bambi:.0f} s",
            _against(bambi / ours, 10),
        ],
        [
            "The slowest reference hypothesis, in refits",
            max(ratios, key=ratios.__getitem__),
            _against(max(ratios.values()), 10, at_most=True),
        ],
    ]
    yield "## Single targets"
    yield _table(["What", "Figures", "Ratio"], rows)


def large(harness: Harness) -> Iterator[str]:
    job = harness.job(LARGE)
    runs = {
        t: harness.run(t, "fits", job, refits=0, afterwards=True) for t in ("ours", *LARGE.peers)
    }
    ours = runs["ours"]
    yield "## A large crossed model"
    yield f"{LARGE.title}, from an empty cache."
    yield _table(["Tool", "Seconds and ESS"], [[_NAMES[t], _speed(r)] for t, r in runs.items()])
    yield (
        f"Ours has R-hat at most {ours['rhat']:.3f} and {ours['divergences']} divergences. It "
        f"peaks at {ours['fit_megabytes']:.0f} MB. `loo()` takes {ours['loo_seconds']:.0f} s and "
        f"100 predictive draws {ours['predict_seconds']:.1f} s, after which the peak is "
        f"{ours['megabytes']:.0f} MB."
    )


def _agrees(case: Case, runs: dict[str, Measured]) -> bool:
    """Whether our means lie within 0.2 of the peer's SDs and our SDs within 15%.

    Stan has our priors. Without it, only means can be compared, since bambi's model differs.
    """
    ours = runs["ours"]
    if "summary" not in runs.get("stan", {}):
        theirs = runs[case.peers[0]].get("summary", {}) if case.peers[0] in runs else {}
        shared = ours["summary"].keys() & theirs.keys()
        return all(abs(ours["summary"][n][0] - theirs[n][0]) < 0.3 * theirs[n][1] for n in shared)
    stan = runs["stan"]
    names = {"b_Intercept": "b_Intercept", "sigma": "sigma", "shape": "shape", "rmse[1]": "rmse"}
    slopes = [f"b_{column}" for column in stan["columns"] if column != "Intercept"]
    loadings = [n for n in ours["summary"] if "=~" in n]
    markers = [line.split("+")[0].replace(" ", "") for line in case.formula.split(";")]
    for vector, members in {
        "b": slopes,
        "loading": [name for name in loadings if name not in markers],
        "variance": [n for n in ours["summary"] if n.startswith("x") and "~~" in n],
    }.items():
        names |= {f"{vector}[{k + 1}]": name for k, name in enumerate(members)}
    compared = [row for row in stan["summary"] if row["variable"] in names]
    assert compared
    for row in compared:
        mean, sd = ours["summary"][names[row["variable"]]]
        error = (1 / row["ess_bulk"] + 1 / ours["ess"]) ** 0.5
        if abs(mean - row["mean"]) > (0.2 + 2 * error) * row["sd"]:
            return False
        if abs(sd / row["sd"] - 1) > 0.15 + 2**0.5 * error:
            return False
    return ours["rhat"] < 1.01


def _speed(run: Measured | None) -> str:
    if run is None:
        return "skipped"
    if "stopped" in run:
        return run["stopped"]
    return f"{run['seconds']:.3g} s, {run['ess']:.0f}"


def _against(ratio: float, target: float, *, at_most: bool = False) -> str:
    if ratio != ratio:
        return ""
    met = ratio <= target if at_most else ratio >= target
    aim = f"{'at most ' if at_most else ''}{target:g}"
    return f"{ratio:.1f}x ({aim}: {'met' if met else '**not met**'})"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return tabulate(rows, header, "github", disable_numparse=True)


SECTIONS: dict[str, Callable[[Harness], Iterator[str]]] = {
    section.__name__: section for section in (fits, calls, growth, singles, large)
}
