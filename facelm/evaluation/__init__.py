"""Scoring results against truth, error curves and the review page."""
