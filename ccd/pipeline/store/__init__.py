"""What a workspace keeps on disk: the ledger, image blobs and model observations."""
