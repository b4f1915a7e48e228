"""Summaries, plots, diagrams and the prior report."""
