"""Benchmarks, masks, transforms and sampling.

Import from the modules themselves: the ones that read masks and class lists do not load mmseg.
"""
