"""The project's checks and builds. ``nox`` alone runs what CI runs."""

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["ruff", "mypy", "imports", "tests", "docs"]

PROJECT = nox.project.load_toml("pyproject.toml")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


def run_tests(session: nox.Session) -> None:
    session.run("pytest", "-n", "auto", "--dist", "loadfile", *session.posargs, env=ONE_THREAD)


@nox.session
def quickstart(session: nox.Session) -> None:
    """Fit a regression and a CFA, and save their plots in output/."""
    install(session)
    session.run("python", "vignettes/quickstart.py", env={"MPLBACKEND": "Agg"})


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests and the docstrings' examples."""
    install(session, "test")
    run_tests(session)


@nox.session(python="3.12", reuse_venv=False)
def oldest(session: nox.Session) -> None:
    """Run the tests on the oldest Python, with every dependency at its lower bound."""
    bounds = [each.replace(">=", "==") for each in PROJECT["project"]["dependencies"]]
    session.install("-e", ".", *bounds, *nox.project.dependency_groups(PROJECT, "test"))
    run_tests(session)


@nox.session(reuse_venv=False)
def newest(session: nox.Session) -> None:
    """Run the tests on the newest Numba and nutpie, whatever the upper bounds say."""
    install(session, "test")
    session.install("--upgrade", "numba", "nutpie")
    run_tests(session)


@nox.session
def ruff(session: nox.Session) -> None:
    """Lint and check the formatting of all code."""
    session.install(*nox.project.dependency_groups(PROJECT, "ruff"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def mypy(session: nox.Session) -> None:
    """Check the source's types."""
    install(session, "types")
    session.run("mypy")


@nox.session
def imports(session: nox.Session) -> None:
    """Check that imports point one way."""
    session.install("import-linter>=2.18,<3")
    session.run("lint-imports", "--no-cache")


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into docs/_build, executing the vignettes."""
    install(session, "docs")
    session.run("sphinx-build", "-W", "--keep-going", "-E", "docs", "docs/_build")


@nox.session
def bench(session: nox.Session) -> None:
    """Time the package beside its peers. Name sections after ``--`` to run only those."""
    install(session, "test")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def peaks(session: nox.Session) -> None:
    """Judge the fits of 300 generated posteriors with several peaks. Options go after ``--``."""
    install(session, "test")
    session.run("python", "-m", "benchmarks.peaks", *session.posargs, env=ONE_THREAD)
