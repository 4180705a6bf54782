"""Whole networks for segmentation."""
