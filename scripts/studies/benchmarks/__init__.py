"""Workloads, contenders and timing for the benchmark and the other measuring scripts."""
