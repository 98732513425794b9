"""Qwen3-VL and Qwen-Image-Edit, in this process or behind a server."""
