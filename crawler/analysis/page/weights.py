"""Written by `python -m benchmarks.extraction_fit`."""

LIST = (1.47, 2.77, 1.84, -1.01, 0.7, -1.71, -2.59, -2.25, 1.19, 1.23, 0.98, -0.45, -2.56)
