"""Heads that turn features into logits, and the heads of BCDM and ALDA."""
