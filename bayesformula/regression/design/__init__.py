"""A formula and data to arrays: an encoding that is learnt once and replayed on new rows."""

from bayesformula.regression.design.design import SHAPING, Design, Rows
from bayesformula.regression.design.encoding import Encoding
from bayesformula.regression.design.grouping import GroupRows, GroupTerm

__all__ = ["SHAPING", "Design", "Encoding", "GroupRows", "GroupTerm", "Rows"]
