"""Writes a release in the formats that other tools load."""
