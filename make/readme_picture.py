"""Draws the README's picture: `python -m make.readme_picture RELEASE`, from `ccd demo`."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

import ccd

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "group.jpg"
_PHOTOS = ("astronaut.png", "camera.png")
_SIDE, _GAP, _LINE = 250, 12, 21


def main(folder: str) -> None:
    release = ccd.load_release(folder)
    pairs = {anchor.source_image: (anchor, twin) for anchor, twin in release.pairs()}
    shown = [(row, pairs[name][0]) for name in _PHOTOS for row in pairs[name]]
    sheet = Image.new("RGB", (len(shown) * (_SIDE + _GAP) + _GAP, _SIDE + 4 * _LINE), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for place, (row, anchor) in enumerate(shown):
        left = _GAP + place * (_SIDE + _GAP)
        draw.text((left, 5), f"twin: {row.aspect}" if row.aspect else "anchor", "dimgray", font)
        image = ImageOps.fit(Image.open(release.image_path(row)), (_SIDE, _SIDE), centering=(0, 0))
        sheet.paste(image, (left, 30))
        x, y = float(left), _SIDE + 36
        for word in row.captions[0].split():
            if x + font.getlength(word) > left + _SIDE:
                x, y = left, y + _LINE
            is_new = word not in [*anchor.captions[0].split(), "a", "an"]
            draw.text((x, y), word, "crimson" if is_new else "black", font)
            x += font.getlength(f"{word} ")
    sheet.save(PICTURE, quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
