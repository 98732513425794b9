"""Turns images and captions into vectors, with any supported kind of model."""
