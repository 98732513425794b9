"""What works on the server without writing the ledger: set-up, invitations and the self-test."""

from ccd.annotation.connection import Connection
from ccd.annotation.mirror import Mirror
from ccd.annotation.projects import Projects
from ccd.pipeline.config import Settings
from ccd.pipeline.errors import Unavailable
from ccd.pipeline.images.sample import sample_image
from ccd.pipeline.progress import Progress
from ccd.pipeline.store.blobs import BlobStore
from ccd.pipeline.store.pictures import Pictures
from ccd.pipeline.taxonomy import load_taxonomy
from ccd.pipeline.workspace import Workspace


class Studio:
    """A workspace's Label Studio."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        with workspace.reading() as ledger:
            self.workspace_id: str = ledger.db.recall("workspace_id")
        self.connection = Connection(workspace, settings)
        self.max_open_tasks = settings.review.max_open_tasks
        self.taxonomy = load_taxonomy(workspace.root)
        self.pictures = Pictures(BlobStore(workspace.blobs))
        self.mirror = Mirror(self.connection, self.workspace_id, self.pictures)
        self.projects = Projects(
            self.connection,
            self.mirror,
            self.workspace_id,
            workspace.root.name,
            settings,
            self.taxonomy,
        )


def set_up(workspace: Workspace, progress: Progress) -> Studio:
    studio = Studio(workspace, workspace.settings())
    with studio.connection.explained():
        for project in studio.projects.ensure(studio.projects.gate_roles()).values():
            if not studio.projects.serve_images(project, progress):
                break
    return studio


def invitation_link(workspace: Workspace) -> str:
    connection = Connection(workspace, workspace.settings())
    with connection.explained():
        token = connection.json("api/invite")["token"]
    return f"{connection.public_url}/user/signup/?token={token}"


def self_test(workspace: Workspace) -> str:
    """Fetches an image through the server, as an annotator's browser will."""
    studio = set_up(workspace, Progress())
    connection = studio.connection
    path, _, name = studio.mirror.url(studio.pictures.save(sample_image())).partition("?d=")
    with connection.explained():
        response = connection.get(path.lstrip("/"), d=name)
    if response.content != (connection.document_root / name).read_bytes():
        raise Unavailable(
            f"{connection.url} does not serve the images in {studio.mirror.folder} (it answered "
            f"{response.status_code}). It needs LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true, "
            "and review.images must be its LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT."
        )
    return f"{connection.url} has the projects, and served an image"
