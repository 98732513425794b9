"""Reads captioned image corpora."""
