"""Measurements behind docs/benchmarks.md. The Makefile runs them."""
