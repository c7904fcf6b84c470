"""Cascaded regression, and the confidence of its result."""
