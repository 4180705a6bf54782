"""Data sets, transforms and samplers, for the benchmarks and for users' own folders."""
