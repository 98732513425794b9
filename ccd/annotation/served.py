"""The copies of images that Label Studio serves to annotators, and their takedown."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

from ccd.annotation.connection import Connection
from ccd.core.files import write_atomically
from ccd.core.hashing import digest
from ccd.core.records import Picture
from ccd.core.review_tasks import TwinTask, pictures_in
from ccd.engine.duplicates import Retractions
from ccd.images.codec import encode_jpeg, with_long_side
from ccd.store.ledger import Ledger
from ccd.store.pictures import Pictures

_LONG_SIDE = 1280
ROUTE = "data/local-files/"
_SWEPT = "retractions swept"


def twin_alias(task: TwinTask) -> str:
    """A planted twin is served under a name of its own, or its address would give it away."""
    return task.subject if task.planted else ""


class ServedImages:
    def __init__(self, connection: Connection, workspace_id: str, pictures: Pictures) -> None:
        # A storage cannot be the document root itself.
        self._name = f"ccd-{digest(workspace_id)[:12]}"
        self._root = connection.document_root
        self.folder = self._root / self._name
        self.folder_on_server = str(PurePosixPath(connection.root_on_server) / self._name)
        # Behind a proxy, the server may stand under a path.
        self.prefix = urlsplit(connection.public_url).path.rstrip("/")
        self._pictures = pictures

    def url(self, picture: Picture, alias: str = "") -> str:
        path = self._root / (file := self._file(picture, alias))
        if not path.exists():
            image = self._pictures.open(picture)
            smaller = with_long_side(image, min(max(image.size), _LONG_SIDE))
            write_atomically(path, encode_jpeg(smaller, 92), durable=False)
        return f"{self.prefix}/{ROUTE}?d={file}"

    def remove(self, picture: Picture, alias: str = "") -> None:
        (self._root / self._file(picture, alias)).unlink(missing_ok=True)

    def _file(self, picture: Picture, alias: str) -> str:
        name = digest(picture.blob, alias)[:24]
        return f"{self._name}/{name[:2]}/{name}.jpg"


class TaskTakedown:
    """Keeps retracted images from annotators: their tasks go, and so do their served files."""

    def __init__(self, ledger: Ledger, served: ServedImages, pictures: Pictures) -> None:
        self._ledger = ledger
        self._served = served
        self._blobs = {picture.blob for picture in ledger.takedowns.pictures().values()}
        self._retractions = Retractions(ledger, pictures)

    def sweep(self) -> None:
        """Needs no server. The next push deletes the tasks, whose verdicts stay in the ledger."""
        db, state = self._ledger.db, digest(sorted(self._blobs), str(self._served.folder))
        if self._blobs and db.get_meta(_SWEPT) != state:
            with db.transaction():
                for key in self._ledger.queue.all_keys():
                    self.bars(key)
                db.set_meta(_SWEPT, state)

    def bars(self, key: str) -> bool:
        """Whether the task shows a retracted image. If so, it is taken down."""
        if not (content := self._blobs and self._ledger.queue.content(key)):
            return False
        anchor_id, task = content
        barred = [each for each in pictures_in(task) if self._is_retracted(each, anchor_id)]
        for picture in barred:
            self._served.remove(picture)
            if isinstance(task, TwinTask):
                self._served.remove(picture, twin_alias(task))
        if barred:
            self._ledger.queue.retract(key)
        return bool(barred)

    def _is_retracted(self, picture: Picture, anchor_id: str | None) -> bool:
        # The blind test shows a release's files, which only their pixels give away.
        objection = self._retractions.objection
        return picture.blob in self._blobs or objection(anchor_id or "", picture) is not None
