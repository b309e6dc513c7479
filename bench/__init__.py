"""Benchmarks of the installed daemon. docs/performance.md gives the methods."""
