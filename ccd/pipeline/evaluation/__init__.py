"""Scores retrieval models on a dataset."""
