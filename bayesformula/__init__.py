"""Bayesian regressions and latent models from formulas, with every prior in one table."""
