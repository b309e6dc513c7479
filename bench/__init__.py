"""Benchmarks of the installed daemon. docs/benchmarks.md gives the methods."""
