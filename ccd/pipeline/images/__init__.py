"""Pixel work that needs no model."""
