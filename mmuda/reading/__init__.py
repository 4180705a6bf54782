"""Readers of users' images, masks, lists and classes files. None of them loads torch or mmseg."""
