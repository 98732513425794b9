"""What a user's type checker sees. `make lint` checks this file; nothing runs it."""

from pathlib import Path
from typing import Any, assert_type

import ccd

workspace = assert_type(ccd.init("bench", "photos", settings={"release": {}}), Path)
result = ccd.build(workspace, limit="all")
assert_type((result.twins, result.new_release, ccd.status(workspace).twins), tuple[int, bool, int])

release = assert_type(ccd.load_release(result.release), ccd.Release)
assert_type(release.pairs(), list[tuple[ccd.Row, ccd.Row]])
assert_type(release.groups(), list[ccd.TwinGroup])
assert_type(release.rows[0].extra, dict[str, str])
assert_type(ccd.load_release("queries", recipe="mmir"), ccd.MmirRelease)

assert_type(ccd.verify(release), list[str])
assert_type(ccd.audit(release, quick=True), dict[str, Any])
assert_type(ccd.evaluate(release, models="name"), dict[str, Any])
assert_type(ccd.export(release, format="coco", out="coco"), Path)

for error in (ccd.CcdError, ccd.Rejection, ccd.Unavailable):
    _raised: type[Exception] = error

# Each of these must be an error, since an ignore that is not needed is one too.
_ = ccd.bulid  # type: ignore[attr-defined]
ccd.init("bench", "photos", profile="tpu")  # type: ignore[arg-type]
_embedder: ccd.EmbeddingModel = 1  # type: ignore[assignment]
_editor: ccd.ImageEditor = 1  # type: ignore[assignment]
_check: ccd.ScreenCheck = 1  # type: ignore[assignment]
_provider: ccd.SearchProvider = 1  # type: ignore[assignment]
_model: ccd.VisionLanguageModel = 1  # type: ignore[assignment]
