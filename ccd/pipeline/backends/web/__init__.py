"""Licensed image search on the web."""
