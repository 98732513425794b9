"""Finding names in captions of any script, and masking them."""
