"""The calls that users make: get_prior, fit and the methods of Fit."""
