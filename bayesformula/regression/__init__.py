"""Regressions: from formula and data to parameters, likelihood and predictions."""
