"""Several responses, as checks and comparisons see them."""

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats
from bayesformula.posterior.responses import Responses
from bayesformula.regression.multivariate.layout import Layout


class SeveralResponses(Responses):
    def __init__(self, layout: Layout) -> None:
        self._members, self.rows = layout.members, np.flatnonzero(layout.rows)
        self._own = [member.outcome.responses() for member in layout.members]
        self.variables = [variable for each in self._own for variable in each.variables]
        self.is_multivariate = len(self._own) > 1

    def scored(self, observed: Floats) -> pd.DataFrame:
        frames = []
        for member, own in zip(self._members, self._own, strict=True):
            frame = own.scored(member.outcome.observed()[0]).set_axis(np.flatnonzero(member.rows))
            frames.append(frame.add_suffix(f" for {member.resp}" if member.resp else ""))
        return pd.concat(frames, axis=1).sort_index().sort_index(axis=1)

    def known_intervals(self, observed: Floats) -> tuple[Floats, Floats]:
        lower, upper = np.full((2, *observed.shape), np.nan)
        for k, (member, own) in enumerate(zip(self._members, self._own, strict=True)):
            cells = np.s_[member.rows, k : k + 1]
            lower[cells], upper[cells] = own.known_intervals(observed[cells])
        return lower, upper
