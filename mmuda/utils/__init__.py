"""Errors, seeds, ranks, devices and workarounds. It imports no other package of mmuda."""
