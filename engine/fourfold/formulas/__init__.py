"""The catalogue of metrics, and the formulas for averages, intervals and significance tests."""
