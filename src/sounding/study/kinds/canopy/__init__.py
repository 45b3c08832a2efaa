"""kind = "canopy": runs of the leaf-canopy model, or leaf area from reflectances."""
