"""Takes in the corpus, and the finished groups of an earlier dataset or release."""
