"""Exemplar voting (Smith, Brandt, Lin and Zhang 2014)."""
