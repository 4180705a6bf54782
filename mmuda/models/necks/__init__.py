"""Decoders between a backbone and a segmentor's heads."""
