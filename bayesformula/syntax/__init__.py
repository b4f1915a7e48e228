"""Formula, lavaan, prior and hypothesis text to trees that remember their place."""
