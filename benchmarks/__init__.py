"""Benchmarks that run forge beside its peers. See docs/performance.md."""
