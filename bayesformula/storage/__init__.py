"""Saved fits: their file format, and whether one can stand in for a new fit."""
