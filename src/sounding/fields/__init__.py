"""Meshes, field priors and sparse algebra for any PDE."""
