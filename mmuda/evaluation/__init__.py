"""Scores. Import from the modules themselves: only `metric` loads mmseg."""
