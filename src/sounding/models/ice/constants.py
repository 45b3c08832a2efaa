"""Units are metres, years and pascals, which keep velocities and stresses near usual sizes."""

GRAVITY = 9.81  # m s⁻²
GLEN_EXPONENT = 3

# The ice that raises the ocean by 1 mm, in kg.
MASS_PER_MM = 361.8e12

# Thinner ice moves as if it were this thick, and ablates in proportion to what is left. In m.
THIN_ICE = 10.0
