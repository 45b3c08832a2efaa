"""Physics-guided networks: a process model, corrected by what its own terms predict."""
