"""Prefect flows and task runners. They hold no domain logic and no pipeline state."""
