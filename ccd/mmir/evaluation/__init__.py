"""Scores models on mixed-modal queries, always beside the single-modality baselines."""
