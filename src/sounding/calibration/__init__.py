"""Methods that turn a prior and observations into a posterior."""
