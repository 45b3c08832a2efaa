"""Which inputs matter, and how sure that is."""
