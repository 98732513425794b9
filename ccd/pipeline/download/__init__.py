"""The one downloader, for search hits and for corpora that list URLs."""
