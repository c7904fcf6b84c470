"""Approximate Gibbs sampling (Vogt, Müller and Ostermann 2015)."""
