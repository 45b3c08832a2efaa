"""History matching: waves of runs and emulators that rule out what cannot be."""
