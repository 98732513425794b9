"""A small picture for checking that a backend works."""

from PIL import Image, ImageDraw


def sample_image() -> Image.Image:
    image = Image.linear_gradient("L").convert("RGB")
    ImageDraw.Draw(image).ellipse((64, 64, 192, 192), fill="red")
    return image
