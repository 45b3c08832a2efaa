"""The study of the ecosystem model."""
