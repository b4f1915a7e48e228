"""Hypotheses, model comparison and sensitivity."""
