"""Recipes, which put stages and whole models together from data."""
