"""How code runs: numba's options, short vectors, threads, messages and networks."""
