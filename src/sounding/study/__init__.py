"""Study files, their steps and their cache."""
