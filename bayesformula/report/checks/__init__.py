"""Predictive checks: the observed data beside data simulated from a fit."""
