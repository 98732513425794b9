"""Where the files that ship inside the package lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
DATA = _PACKAGE / "data"
PROMPTS = _PACKAGE / "prompts"
TEMPLATES = _PACKAGE / "templates"
