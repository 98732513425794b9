"""Models and services, each behind a small protocol."""
