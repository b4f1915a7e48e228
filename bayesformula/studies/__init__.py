"""Studies that fit one model many times: calibration, simulations and imputed data."""
