import os
import subprocess
import sys

KERNEL = """
import numpy as np
from bayesformula.engine.cache import announcing
from bayesformula.engine.kernel import Kernel
from bayesformula.engine.tape import Tape

@Kernel
def answer(backward, work, table):
    return {}

with announcing(lambda: print("compiling")):
    tape = Tape(1)
    tape.call(answer)
    print(tape.program().log_density(np.zeros((1, 1)))[0])
"""


def start(folder, value=1.5, cache="cache"):
    script = folder / "script.py"
    if not script.exists() or str(value) not in script.read_text():
        script.write_text(KERNEL.format(value))
    environment = os.environ | {"BAYESFORMULA_CACHE": str(folder / cache)}
    return subprocess.Popen(
        [sys.executable, script], env=environment, stdout=subprocess.PIPE, text=True
    )


def printed(process):
    return process.communicate()[0].split()


def test_the_cache_is_shared_checked_and_never_stale(tmp_path):
    together = [start(tmp_path) for _ in range(3)]
    assert [printed(process)[-1] for process in together] == ["1.5"] * 3
    assert printed(start(tmp_path)) == ["1.5"]

    first, second, third = sorted((tmp_path / "cache").iterdir())
    third.write_bytes(first.read_bytes())
    first.write_bytes(first.read_bytes()[:100])
    content = bytearray(second.read_bytes())
    content[len(content) // 2] ^= 1
    second.write_bytes(content)
    assert printed(start(tmp_path)) == ["compiling"] * 3 + ["1.5"]

    assert printed(start(tmp_path, 2.5)) == ["compiling", "2.5"]


def test_an_upgrade_under_a_running_process_leaves_nothing_stale(tmp_path):
    script = tmp_path / "script.py"
    upgrade = f"open(__file__, 'w').write({KERNEL.format(2.5)!r})\nwith announcing"
    script.write_text(KERNEL.format(1.5).replace("with announcing", upgrade))
    assert printed(start(tmp_path))[-1] == "1.5"
    assert printed(start(tmp_path, 2.5))[-1] == "2.5"


def test_a_cache_that_cannot_be_written_only_costs_a_compile(tmp_path):
    # Permissions do not bind root, but nobody can make a folder inside a file.
    assert printed(start(tmp_path, cache="script.py/cache"))[-1] == "1.5"
