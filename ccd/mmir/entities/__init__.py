"""The entities that a build knows, and their candidate images."""
