"""One record per family, link and prior distribution."""
