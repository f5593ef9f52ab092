"""A generated web of many sites on loopback, for the demo, the tests and the benchmarks."""
