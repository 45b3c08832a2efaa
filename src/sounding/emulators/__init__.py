"""Gaussian processes that stand in for a simulator, and know how well they do."""
