"""Data sets for examples.

``holzinger_swineford``
    Nine mental tests (``x1`` to ``x9``) of 301 children at two schools. Holzinger and Swineford
    (1939), as published in the R package lavaan 0.6-21.
``political_democracy``
    Democracy in 1960 and 1965 (``y1`` to ``y8``) and industrialisation (``x1`` to ``x3``) in 75
    countries. Bollen (1989), as published in lavaan 0.6-21.
``sleepstudy``
    Mean reaction times in milliseconds of 18 people over ten days of restricted sleep. Belenky
    and others (2003), as published in the R package lme4 1.1-38.
``lexical_decision``
    Simulated: 3,000 auditory lexical decisions, with the columns and roughly the effect sizes of
    a sample from the MALD database (Tucker and others, 2019). It holds none of MALD's data.

The three real sets are not under this package's licence: lavaan and lme4 publish them under the
GPL, version 2 or later.
"""

from importlib.resources import files

import numpy as np
import pandas as pd

from bayesformula.errors import SpecificationError, suggestion

NAMES = ("holzinger_swineford", "lexical_decision", "political_democracy", "sleepstudy")
_NAMES_IN_R = {"holzingerswineford1939": NAMES[0], "politicaldemocracy": NAMES[2]}


def load(name: str) -> pd.DataFrame:
    """A fresh copy of one of the data sets in ``NAMES``.

    Examples
    --------
    >>> load("sleepstudy").shape
    (180, 3)
    """
    chosen = _NAMES_IN_R.get(str(name).lower(), name)
    if chosen not in NAMES:
        hint = suggestion(str(name), NAMES, "data sets")
        raise SpecificationError(f"There is no data set {name!r}. {hint}")
    if chosen == "lexical_decision":
        return _simulated_lexical_decisions()
    with (files(__name__) / f"{chosen}.csv").open("rb") as table:
        return pd.read_csv(table, dtype={"Subject": str})


def _simulated_lexical_decisions() -> pd.DataFrame:
    rng = np.random.default_rng(2019)
    n_subjects, n_items, n_trials = 30, 500, 100
    subject = np.repeat(np.arange(n_subjects), n_trials)
    item = np.concatenate([rng.permutation(n_items)[:n_trials] for _ in range(n_subjects)])
    is_word = item % 2 == 0
    distance = (5.2 + rng.gamma(2.5, 0.75, n_items)).round(2)[item]
    centred = distance - distance.mean()
    speed = rng.multivariate_normal(
        [0, 0], [[0.0064, 0.0008], [0.0008, 0.0016]], n_subjects, method="cholesky"
    )
    log_time = (
        np.where(is_word, 6.85 + 0.033 * centred, 6.97 + 0.021 * centred + speed[subject, 1])
        + speed[subject, 0]
        + rng.normal(0, 0.06, n_items)[item]
        + rng.normal(0, 0.255, len(item))
    )
    time = np.exp(log_time).round().astype(int)
    correct = rng.logistic(size=len(item)) < np.where(is_word, 2.2, 1.8) + 0.15 * centred
    return pd.DataFrame(
        {
            "Subject": [f"s{number + 1:02}" for number in subject],
            "Item": [f"i{number + 1:03}" for number in item],
            "IsWord": is_word,
            "PhonLev": distance,
            "RT": time,
            "ACC": np.where(correct, "correct", "incorrect"),
            "RT_log": np.log(time),
            "PhonLev_c": centred,
        }
    )
