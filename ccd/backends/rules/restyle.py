"""Redraws a photo as a sketch, a cartoon or in monochrome, whichever suits it."""

import math
import re
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from ccd.backends.models.small_models import SmallModels
from ccd.backends.rules.language import words
from ccd.backends.rules.language.colourless import remove_colours
from ccd.backends.rules.language.sentence import Sentence, Uncaptionable
from ccd.backends.rules.pixel_edit import Draft, Edited, PixelEdit, Tools, require
from ccd.backends.rules.questions import SHOWN
from ccd.backends.rules.view import View
from ccd.core.errors import Rejection
from ccd.core.records import CheckRequest, EditRequest, Strategy
from ccd.images.codec import Pixels, resized, with_long_side
from ccd.images.compare import Floats, small_lab, to_lab

COLOUR_PHOTO = "color photo"
MONOCHROME = "monochrome photo"
SKETCH = "pencil sketch"
CARTOON = "cartoon drawing"
_STYLE_CUES = {
    SKETCH: "sketch|pencil",
    MONOCHROME: "monochrom|black.and.white|gr[ae]yscale",
    CARTOON: "cartoon|comic",
    COLOUR_PHOTO: "photo",
}
# A caption that speaks of the photograph itself might turn false.
_ABOUT_THE_PHOTO = re.compile(r"\b(photo(graph)?|sepia|(picture|image) of)\b|black and white\W*$")
# Chroma, in Lab units: below the first a photo is grey; above the second it is plainly coloured.
GREY_BELOW = 3.0
_COLOURED_ABOVE = 12.0
# The filters are tuned at this size; larger photos are drawn at it and scaled back.
_DRAWING_SIDE = 800


def plan(view: View) -> Iterator[Strategy]:
    ratio = view.request.restyles_per_twin
    if ratio < math.inf and view.draw("restyle").random() >= ratio * len(view.chosen):
        view.declined.append("restyle: strategies.restyles_per_twin leaves none for this photo")
        return
    if view.words & words.NOT_PHOTOS or view.ask.shows(view.picture, "a drawing") > SHOWN:
        view.declined.append("restyle: it may not be a photograph")
        return
    chroma = colourfulness(view.image)
    if chroma < GREY_BELOW:
        yield _restyling(view, MONOCHROME, SKETCH)
        return
    # All the colour of a sepia print is one faint cast.
    lab = small_lab(view.image)
    if lab[..., 1:].std(axis=(0, 1)).max() < 4 and chroma < _COLOURED_ABOVE:
        view.declined.append("restyle: it is neither clearly in colour nor clearly monochrome")
        return
    styles = [SKETCH, *[MONOCHROME] * (chroma > _COLOURED_ABOVE), CARTOON]
    view.draw("style").shuffle(styles)
    # The cartoon filter turns fur to blotches and loses dim scenes, so there it comes last.
    is_furry = any(s.kind.is_animal for s in view.named)
    if is_furry or chroma < _COLOURED_ABOVE or np.median(lab[..., 0]) < 35:
        styles.sort(key=CARTOON.__eq__)
    yield from (_restyling(view, COLOUR_PHOTO, style) for style in styles)


def _restyling(view: View, before: str, after: str) -> Strategy:
    return Strategy(
        aspect="style.presentation",
        method="edit",
        operation="restyle",
        subject="picture",
        before=before,
        after=after,
        instruction=f"Turn the picture into a {after}, with everything in its place.",
        query=f"{after} of {str(view.captions[0]).lower()}",
    )


def style_named(text: str) -> str | None:
    return next((style for style, cue in _STYLE_CUES.items() if re.search(cue, text.lower())), None)


def colourfulness(image: Image.Image) -> float:
    """The chroma of the more colourful pixels: near 0 for a monochrome picture."""
    lab = small_lab(image)
    return float(np.percentile(np.hypot(lab[..., 1], lab[..., 2]), 90))


def monochrome(image: Image.Image) -> Image.Image:
    return image.convert("L").convert("RGB")


def _canvas(image: Image.Image) -> Pixels:
    return np.asarray(with_long_side(image, min(max(image.size), _DRAWING_SIDE)))


def _lines(grey: Floats, width: float, ink: float) -> Floats:
    """1 on paper, falling to 0 along edges, by a difference of Gaussians."""
    edges = cv2.GaussianBlur(grey, (0, 0), width) - cv2.GaussianBlur(grey, (0, 0), width * 1.7)
    # Scaling by the picture's own edges gives faint and busy photos the same amount of ink.
    edges = edges / max(float(np.percentile(np.abs(edges), 92)), 0.004)
    return np.asarray(1 + np.tanh(np.minimum(edges + 0.2, 0) * ink), np.float32)


def sketch(image: Image.Image) -> Image.Image:
    smooth = cv2.bilateralFilter(_canvas(image), 7, 30, 5)
    grey = (cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY).astype(np.float32) / 255) ** 0.7
    low, high = np.percentile(grey, (2, 98))
    tone = np.clip((grey - low) / max(high - low, 0.05), 0, 1)
    # Noise smeared along a diagonal reads as pencil hatching. Its seed is fixed, so runs repeat.
    noise = np.random.default_rng(0).standard_normal(grey.shape, np.float32)
    hatching = cv2.filter2D(noise, -1, np.fliplr(np.eye(13, dtype=np.float32)) / 13**0.5)
    shade = (1 - tone) ** 1.6 * 0.52 * np.clip(1 + 0.3 * hatching, 0, 1.7)
    drawn = (1 - shade) * (0.16 + 0.84 * _lines(grey, 0.8, 0.9))
    paper = Image.fromarray(np.clip(drawn * 252, 0, 255).astype(np.uint8))
    return resized(paper, image.size).convert("RGB")


def cartoon(image: Image.Image) -> Image.Image:
    flat = cv2.edgePreservingFilter(
        _canvas(image), flags=cv2.RECURS_FILTER, sigma_s=30, sigma_r=0.25
    )
    outlined = cv2.cvtColor(cv2.medianBlur(flat, 3), cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    flat = cv2.medianBlur(cv2.pyrMeanShiftFiltering(flat, 9, 18, maxLevel=0), 5)
    lab = to_lab(np.asarray(flat, np.uint8))
    step = 12
    steps = 100 * (lab[..., 0] / 100) ** 0.75 / step
    # Flat bands of lightness with softened edges; hard ones look like compression damage.
    lab[..., 0] = step * (np.floor(steps) + 0.5 + 0.5 * np.tanh((steps % 1 - 0.5) * 12))
    lab[..., 1:] *= 1.3
    ink = np.clip((_lines(outlined**0.75, 1.2, 2.2) - 0.15) / 0.55, 0, 1)
    drawn = cv2.cvtColor(lab, cv2.COLOR_Lab2RGB) * (0.06 + 0.94 * ink[..., None])
    return resized(Image.fromarray(np.clip(drawn * 255, 0, 255).astype(np.uint8)), image.size)


def apply(request: EditRequest, image: Image.Image, models: SmallModels) -> Edited:
    filters = {SKETCH: sketch, CARTOON: cartoon, MONOCHROME: monochrome}
    if render := filters.get(style_named(request.strategy.after) or ""):
        return render(image), None
    raise Rejection("declined", f"no pixel edit makes {request.strategy.after}")


def check(request: CheckRequest, tools: Tools) -> str | None:
    if style_named(request.strategy.after) != MONOCHROME:
        return None
    was, now = (colourfulness(tools.pictures.open(p)) for p in (request.anchor, request.twin))
    return require(now < GREY_BELOW < was / 2, f"chroma fell from {was:.0f} to {now:.0f}")


def caption(draft: Draft, strategy: Strategy, value: str) -> None:
    def finish(draft: Draft) -> str:
        sentence = Sentence(draft.text())
        if _ABOUT_THE_PHOTO.search(str(sentence).lower()):
            raise Uncaptionable(f'"{draft.original}" speaks of the photograph itself')
        if strategy is draft.own and style in (SKETCH, MONOCHROME):
            if draft.needs_colour:
                raise Uncaptionable("the other twins' captions need their colours")
            remove_colours(sentence)
        return f"{sentence}, in {words.with_article(style)}"

    if not (style := style_named(value) or ""):
        raise Uncaptionable(f'"{value}" is not a style that the rules know')
    draft.finish = finish


EDIT = PixelEdit(plan, apply, check, caption)
