"""The errors and warnings that users meet, and the phrases that their messages share."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from bayesformula import limits


class BayesFormulaError(Exception):
    """Base of every error that a user can cause."""


class SpecificationError(BayesFormulaError, ValueError):
    """A formula, SEM, family or argument that cannot be used as written."""


class UnsupportedError(SpecificationError):
    """Syntax that is understood but not fitted."""


class DataError(BayesFormulaError, ValueError):
    """Data that does not suit the model."""


class PriorError(BayesFormulaError, ValueError):
    """A prior that is malformed, matches nothing or cannot serve the request."""


class HypothesisError(BayesFormulaError, ValueError):
    """A hypothesis that is malformed, impossible or cannot be weighed."""


class LimitError(BayesFormulaError, ValueError):
    """Input past one of the stated limits."""


class SamplingError(BayesFormulaError, RuntimeError):
    """A posterior that the sampler could not start on."""


class StorageError(BayesFormulaError, OSError):
    """A file that cannot be read or written as a fit."""


class BayesFormulaWarning(UserWarning):
    """Something about the data, the priors or a result that deserves a look."""


class ConvergenceWarning(BayesFormulaWarning):
    """Draws that may not represent the posterior."""


def warn(message: str, category: type[BayesFormulaWarning] = BayesFormulaWarning) -> None:
    """Warn at the caller's own line, however deep in the package the cause lies."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items with commas, counting those past the first ``most``.

    Examples
    --------
    >>> listing("abcd", most=2)
    'a, b and 2 more'
    """
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, known: Iterable[str], noun: str) -> str:
    """Offer the nearest known name, or else list the known ones.

    Examples
    --------
    >>> suggestion("Dyas", ["Days", "Subject"], "columns")
    "Did you mean 'Days'?"
    >>> suggestion("z", ["Days", "Subject"], "columns")
    'The columns are: Days, Subject.'
    """
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"The {noun} are: {listing(names, most=30)}."


def check_array_size(
    cells: int, what: str, remedy: str, limit: str = "ARRAY_BYTES", bytes_each: int = 8
) -> None:
    """Refuse an array of ``cells`` floats that would pass a memory limit."""
    if bytes_each * cells > (most := getattr(limits, limit)):
        raise LimitError(
            f"{what} would take {bytes_each * cells / 2**30:.1f} GiB, past the limit of "
            f"{most / 2**30:g} GiB. {remedy} With memory to spare, "
            f"raise bayesformula.limits.{limit}."
        )
