"""Installs and starts the servers that cannot share an environment with ccd."""
