"""Run the benchmarks. With no section named, run all and rewrite the page of results."""

import argparse
import os
import platform
import tempfile
from datetime import date
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import CORES, ROOT, Harness
from benchmarks.sections import SECTIONS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
chosen = parser.parse_args().sections

# These hold NumPy to an older processor's kernels, which would slow the peers.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

with tempfile.TemporaryDirectory() as folder:
    harness = Harness(Path(folder))
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].splitlines()[0]
    tools = ("bayesformula", "bambi", "pymc", "nutpie")
    parts = [
        f"Measured on {date.today()} with {CORES} cores of an {processor.strip(' \t:')}, under "
        f"Python {platform.python_version()}, {', '.join(f'{n} {version(n)}' for n in tools)}, "
        f"{harness.r_versions or 'and without the peers in R, which were not found'}."
    ]
    for section in chosen or SECTIONS:
        for part in SECTIONS[section](harness):
            print(part, end="\n\n", flush=True)
            parts.append(part)
if not chosen:
    (ROOT / "docs/benchmark-results.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
