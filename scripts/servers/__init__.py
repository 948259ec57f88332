"""Real servers on loopback, for the tests, the benchmarks and contributors."""
