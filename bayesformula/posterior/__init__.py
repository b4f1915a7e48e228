"""What every kind of model shares: the joint density, its draws and their checks."""
