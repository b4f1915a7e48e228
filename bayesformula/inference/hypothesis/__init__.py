"""Bayes factors for constrained hypotheses, by the encompassing prior."""
