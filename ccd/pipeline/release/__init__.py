"""Writing, reading and checking releases."""
