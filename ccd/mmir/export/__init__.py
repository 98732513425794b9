"""Writes an mmir release in the formats of other tools."""
