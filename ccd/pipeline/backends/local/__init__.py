"""Small pretrained models that run in this process and load on first use."""
