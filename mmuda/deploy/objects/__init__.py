"""Numbering, measuring and saving the objects in predicted masks."""
