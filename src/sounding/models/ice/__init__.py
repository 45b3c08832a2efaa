"""A shallow-shelf ice-sheet model."""
