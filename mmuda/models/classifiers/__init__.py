"""Whole networks for classification, and their heads."""
