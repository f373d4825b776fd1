"""Scenes, series and sample files that the benchmarks make."""
