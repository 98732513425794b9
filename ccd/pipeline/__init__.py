"""The domain: plain typed code that imports neither Prefect nor Label Studio."""
