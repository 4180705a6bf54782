"""Scores. Import from the modules themselves: only `metric` and `accuracy` load mmseg."""
