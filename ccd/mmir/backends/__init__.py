"""The models and services that an mmir build asks."""
