"""One module for each `kind` of model that a study can name."""
