"""Small studies on generated data, for `sounding init` and `sounding demo`."""
