"""Each section of the benchmark: what it measures, and its tables against the targets."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import nan

from benchmarks import cases
from benchmarks.cases import CALLS, CASES, Case
from benchmarks.harness import IN_R, ROOT, Harness, Measured
from benchmarks.large_cases import ESTIMATED, FAMILIES, grouped, wide
from benchmarks.verdicts import against, agrees, table, widest_gap

_NAMES = {"ours": "bayesformula", "bambi": "bambi", "pymc": "PyMC", "brms": "brms", "stan": "Stan"}
# Below this, the allocator's own behaviour decides a ratio.
_LEAST_MEGABYTES = 5
# A call this quick has no target.
_FAST_ENOUGH = 0.05


def estimates(harness: Harness) -> Iterator[str]:
    rows = []
    for case in ESTIMATED.values():
        job = harness.job(case)
        ours, estimate = (harness.run(t, "fits", job, refits=3) for t in ("ours", "estimate"))
        plain = harness.run("ours", "plain", job)
        verdict = against(ours["seconds"] / estimate.get("seconds", nan), 1, at_most=True)
        if ours["least_ess"] <= 1000 or not agrees(case.formula, {"ours": ours, "nuts": plain}):
            verdict = "**not converged**"
        peer = estimate.get("stopped") or "{package} {seconds:.2f}".format(**estimate)
        gaps = (_slashed([widest_gap(ours, other)], ".2f") for other in (plain, estimate))
        checks = f"{ours['least_ess']:.0f}, {ours['rhat']:.3f}"
        rows.append([case.title, f"{ours['seconds']:.2f}", peer, verdict, checks, *gaps])
    yield "## Beside a point estimate"
    yield "Seconds. A gap is the largest distance of our means from the other's, in its SDs."
    header = ["Model", "bayesformula", "Maximum likelihood", "Ratio", "Least ESS, R-hat"]
    yield table([*header, "Gap to NUTS", "Gap to the estimate"], rows)


def fits(harness: Harness) -> Iterator[str]:
    speed, start, ratios = [], [], []
    for case in CASES.values():
        job, tools = harness.job(case), ("ours", *case.peers)
        cold = {tool: harness.run(tool, "fits", job, refits=0) for tool in tools}
        warm = cold | {
            tool: harness.run(tool, "fits", job, refits=5 if tool == "ours" else 3)
            for tool in tools
            if tool not in IN_R
        }
        rates = {tool: run["ess"] / run["seconds"] for tool, run in warm.items() if "ess" in run}
        ratio = rates.pop("ours") / max(rates.values(), default=nan)
        counts = agrees(case.formula, warm)
        ratios += [ratio] if counts and rates else []
        python, in_r = (
            "".join(f"{_NAMES[t]} {_speed(warm[t])}" for t in case.peers if (t in IN_R) == is_r)
            for is_r in (False, True)
        )
        verdict = against(ratio, 20) if counts else "posteriors differ"
        speed.append([case.title, _speed(warm["ours"]), python, in_r, verdict])
        start.append([case.title, *_new_script(cold, warm)])
    yield "## A further fit"
    yield "Seconds and effective samples."
    yield table(["Model", "bayesformula", "Python peer", "On Stan", "ESS/s over the best"], speed)
    yield f"Geometric mean: {against(statistics.geometric_mean(ratios), 100)}."
    yield "## A new script"
    yield "Seconds from import to summary, and peak memory: bayesformula / bambi / brms or Stan."
    header = ["Model", "Warm cache", "Over bambi", "Empty cache", "Over bambi", "Over brms or Stan"]
    yield table([*header, "Peak MB"], start)


def _new_script(cold: dict[str, Measured], warm: dict[str, Measured]) -> list[str]:
    tools = ("ours", "bambi", "brms" if "brms" in cold else "stan")
    again, first, memory = (
        [runs.get(tool, {}).get(what, nan) for tool in tools]
        for runs, what in ((warm, "first"), (cold, "first"), (warm, "megabytes"))
    )
    return [
        _slashed(again[:2], ".1f"),
        against(again[1] / again[0], 2),
        _slashed(first, ".1f"),
        against(first[1] / first[0], 1),
        against(first[2] / first[0], 2),
        _slashed(memory, ".0f"),
    ]


def calls(harness: Harness) -> Iterator[str]:
    yield "## Other calls"
    for case in CALLS:
        job = harness.job(case)
        runs = {tool: harness.run(tool, "calls", job) for tool in ("ours", *case.peers)}
        counts, rows = agrees(case.formula, runs), []
        for call in runs["ours"]["calls"]:
            seconds = [run.get("calls", {}).get(call, nan) for run in runs.values()]
            best = min((each for each in seconds[1:] if each == each), default=nan)
            verdict = against(best / seconds[0], 10 if call.startswith("prior predictive") else 2)
            if seconds[0] < _FAST_ENOUGH:
                verdict = _slashed([best / seconds[0]], ".1f") + "x" * (best == best)
            cells = [_slashed([1000 * each], ",.1f") for each in seconds]
            rows.append([call, *cells, verdict if counts else "posteriors differ"])
        memory = [_slashed([run.get("megabytes", nan)], ",.0f") for run in runs.values()]
        yield f"{case.title}, in milliseconds."
        header = ["Call", *(_NAMES[tool] for tool in runs), "Over the best"]
        yield table(header, [*rows, ["Peak MB, over all", *memory, ""]])


def growth(harness: Harness) -> Iterator[str]:
    def by_subject(rows: int, subjects: int, family: str = "gaussian") -> Case:
        case = cases.crossed(rows, subjects, 100)
        return replace(case, formula="RT_log ~ word * distance + (word | Subject)", family=family)

    pairs = {
        **{
            f"Rows and groups, `{family}`, from 8,000 in 500": [
                (grouped(family, 16 * n, n), 1000) for n in (500, 5000)
            ]
            for family in FAMILIES
        },
        "Predictors, `bernoulli`, 10,000 rows, from 20": [(wide(n), 1000) for n in (20, 200)],
        "Rows, Gaussian with slopes by subject": [
            (by_subject(n, 50), 1000) for n in (10**4, 10**5)
        ],
        "Rows, Student t with slopes by subject": [
            (by_subject(n, 50, "student"), 1000) for n in (2000, 20_000)
        ],
        "Groups, Gaussian, 20,000 rows": [(by_subject(20_000, n), 1000) for n in (100, 1000)],
        "Draws, Holzinger-Swineford CFA": [(CASES["cfa"], n) for n in (1000, 10_000)],
    }
    rows = []
    for title, pair in pairs.items():
        small, large = (harness.run("ours", "size", harness.job(c), draws=n) for c, n in pair)
        rows.append(
            [
                title,
                f"{small['seconds']:.2f} to {large['seconds']:.2f}",
                against(large["seconds"] / small["seconds"], 12, at_most=True),
                f"{small['added']:.0f} to {large['added']:.0f}",
                against(_memory_ratio(small["added"], large["added"]), 12, at_most=True),
            ]
        )
    yield "## Ten times the size"
    yield table(["What grows in a fit", "Seconds", "Ratio", "Added MB", "Ratio"], rows)

    sizes = [(2000, 20, 1000), (20_000, 20, 1000), (2000, 200, 1000), (2000, 20, 10_000)]
    base, *grown = (
        harness.run("ours", "costs", harness.job(by_subject(n, subjects)), draws=draws)["costs"]
        for n, subjects, draws in sizes
    )
    rows = []
    for call, (seconds, megabytes) in base.items():
        times = [run[call][0] / seconds for run in grown]
        memory = [_memory_ratio(megabytes, run[call][1]) for run in grown]
        worst = against(max(*times, *memory), 12, at_most=True)
        ratios = (_slashed(each, ".1f") for each in (times, memory))
        rows.append([call, f"{1000 * seconds:.1f} ms, {megabytes:.0f} MB", *ratios, worst])
    yield (
        "The other calls, on 2,000 rows with slopes by 20 subjects (simulated), and the ratios for "
        "ten times the rows / groups / draws."
    )
    yield table(["Call", "At first", "Time", "Memory", "Worst"], rows)


def _memory_ratio(small: float, large: float) -> float:
    return max(large, _LEAST_MEGABYTES) / max(small, _LEAST_MEGABYTES)


def singles(harness: Harness) -> Iterator[str]:
    job = harness.job(CASES["mald"])
    listed = min(harness.run("ours", "table", job)["seconds"] for _ in range(3))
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
            f"{listed:.2f} s, {imports:.2f} s",
            against(imports / listed, 1),
        ],
        [
            "A million rows by 20, against NumPy's QR plus a small fit",
            f"{big['seconds']:.2f} s, {big['qr']:.2f} + {big['small']:.2f} s",
            against(big["seconds"] / (big["qr"] + big["small"]), 4, at_most=True),
        ],
        [
            "Its added memory, against the design matrix",
            f"{big['added']:.0f} MB, {big['design']:.0f} MB",
            against(big["added"] / big["design"], 4, at_most=True),
        ],
        [
            "Gradients in a CFA of 100,000 rows, against 300",
            "; ".join(f"{run['steps']:,} in {run['seconds']:.2f} s" for run in (lots, few)),
            against(lots["steps"] / few["steps"], 1, at_most=True),
        ],
        [
            "200 refits, against ten times 20 of bambi's",
            f"{ours:.1f} s, {bambi:.0f} s",
            against(bambi / ours, 10),
        ],
        [
            "The slowest reference hypothesis, in refits",
            max(ratios, key=ratios.__getitem__),
            against(max(ratios.values()), 10, at_most=True),
        ],
    ]
    yield "## Single targets"
    yield table(["What", "Figures", "Ratio"], rows)


def million(harness: Harness) -> Iterator[str]:
    rows = []
    for family in ("gaussian", "bernoulli"):
        run = harness.run("ours", "once", harness.job(case := grouped(family, 10**6, 10**5)))
        verdict = against(run["megabytes"] * 2**20 / 4e9, 1, at_most=True)
        checks = f"{run['least_ess']:.0f}, {run['rhat']:.3f}"
        rows.append(
            [case.title, f"{run['seconds']:.0f}", checks, f"{run['megabytes']:.0f}", verdict]
        )
    yield "## A million rows"
    yield table(["Model", "Seconds", "Least ESS, R-hat", "Peak MB", "Of 4 GB"], rows)


def _speed(run: Measured) -> str:
    return run.get("stopped") or f"{run['seconds']:.3g} s, {run['ess']:.0f}"


def _slashed(values: list[float], form: str) -> str:
    return " / ".join(format(value, form) if value == value else "-" for value in values)


SECTIONS: dict[str, Callable[[Harness], Iterator[str]]] = {
    section.__name__: section for section in (estimates, fits, growth, million, calls, singles)
}
