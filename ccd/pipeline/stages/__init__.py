"""The steps of a build, each a function from a request to a result."""
