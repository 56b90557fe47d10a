"""`curve`, `threshold` and `calibration`."""
