"""Benchmarks: ratios to peers and baselines, each taken within one run."""
