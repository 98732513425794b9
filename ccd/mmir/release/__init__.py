"""Writing, reading and checking the releases of the mmir recipe."""
