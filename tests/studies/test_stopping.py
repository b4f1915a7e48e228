"""Ctrl-C, and workers that cannot start. Each needs a script of its own."""

import os
import subprocess
import sys

import pytest

INTERRUPTED = """
import functools, multiprocessing, signal, threading, time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
import bayesformula as bf
from bayesformula.engine import nuts, short_steps

def announced(sample, *args, **options):
    Path("begun").touch()
    return sample(*args, **options)

def interrupt():
    while not Path("begun").exists():
        time.sleep(0.05)
    # The system may hand Ctrl-C to any thread, and then nothing wakes the main one.
    time.sleep(0.3)
    signal.raise_signal(signal.SIGINT)

for sampler in (nuts, short_steps):
    sampler.sample = functools.partial(announced, sampler.sample)
if __name__ == "__main__":
    rows = bf.datasets.load("sleepstudy").sample(20_000, replace=True, random_state=1)
    rows["Reaction"] += range(len(rows))
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        bf.fit_many("Reaction ~ Days", [rows] * 5, "student", draws=10**6, executor={executor})
    except KeyboardInterrupt:
        print("stopped")
"""

UNGUARDED = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import bayesformula as bf

print("run", flush=True)
with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    bf.fit_many("Reaction ~ Days", [bf.datasets.load("sleepstudy")] * 20, executor=pool)
"""


def run(script, folder):
    (folder / "script.py").write_text(script)
    return subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize(
    "executor",
    ["None", "ProcessPoolExecutor(1, multiprocessing.get_context('spawn'))"],
    ids=["threads", "processes"],
)
def test_ctrl_c_ends_fits_that_would_take_hours(executor, tmp_path):
    """Python exits only once its workers have, so the script ends only if they are stopped."""
    done = run(INTERRUPTED.format(executor=executor), tmp_path)
    assert (done.stdout, done.returncode) == ("stopped\n", 0)
    assert not list(tmp_path.glob("bayesformula*"))


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    done = run(UNGUARDED, tmp_path)
    assert done.stdout.count("run") == 3  # Itself, its own worker, and one that tries no fit.
    assert 'under `if __name__ == "__main__":`' in done.stderr.splitlines()[-1]
