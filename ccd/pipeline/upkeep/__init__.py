"""Looking after a workspace between builds: takedowns, freeing space and backups."""
