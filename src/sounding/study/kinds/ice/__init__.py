"""kind = "ice": from satellite velocities to a sea-level forecast."""
