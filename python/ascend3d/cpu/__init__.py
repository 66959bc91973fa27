"""Tuned CPU implementations. Importing any of the compiled ones loads Numba."""
