"""kgguard beside its peers, in one run. See `scripts/benchmark --help`."""
