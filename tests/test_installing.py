"""What the package needs of the machine that it is installed on."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_the_dependencies_are_what_the_source_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.split(r"[\[<>]", each)[0].replace("-", "_") for each in project["dependencies"]}
    sources = (ROOT / "bayesformula").rglob("*.py")
    used = {name.partition(".")[0] for path in sources for name in imported(path)}
    # engine/nuts.py loads nutpie's sampler without an import statement.
    assert declared == used - sys.stdlib_module_names - {"bayesformula"} | {"nutpie"}


def test_nothing_asks_for_a_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    code = "import bayesformula, pytensor.tensor; assert not pytensor.config.cxx"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "g++" not in done.stderr
