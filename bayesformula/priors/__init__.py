"""The parameter list, the prior table, matching and elicitation."""
