"""Timings beside bambi, PyMC, brms and Stan. ``nox -s bench`` runs them."""
