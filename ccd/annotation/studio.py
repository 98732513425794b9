"""A workspace's Label Studio: a project for each gate, one to adjudicate each, and their set-up."""

from dataclasses import dataclass
from typing import Any

from ccd.annotation.connection import Connection
from ccd.annotation.layouts import label_config
from ccd.annotation.served import ROUTE, ServedImages
from ccd.core.errors import Unavailable
from ccd.core.hashing import digest
from ccd.core.progress import Progress
from ccd.core.settings import Gate, Settings
from ccd.core.taxonomy import load_taxonomy
from ccd.core.templating import render
from ccd.images.codec import sample_image
from ccd.store.pictures import BlobStore, Pictures
from ccd.store.workspace import Workspace

BLIND = "blind"
_ADJUDICATION = " adjudication"
_LONGEST_TITLE, _MOST_TESTERS = 50, 1000
# The columns of a project's list of tasks. The others hold markup, or people's answers.
_PICTURES = ("tasks:data.anchor", "tasks:data.twin")
_LISTED = ("tasks:id", "tasks:total_annotations", "tasks:annotators", "tasks:data.change")
_TITLES = {
    "strategies": "1 Strategies",
    "twins": "2 Twins",
    "captions": "3 Captions",
    BLIND: "Blind test",
    "entity_images": "Rate entity images",
    "queries": "Rate queries",
}


def role_of(gate: str, *, adjudication: bool) -> str:
    return gate + _ADJUDICATION * adjudication


@dataclass(frozen=True)
class Project:
    role: str
    id: int
    # Differs for a project made again, even if a new server gives it the same id.
    stamp: str

    @property
    def is_adjudication(self) -> bool:
        return self.role.endswith(_ADJUDICATION)


class Studio:
    """Titles can repeat, so a project is recognised by a mark in its description."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        with workspace.reading() as ledger:
            self.workspace_id: str = ledger.db.get_meta("workspace_id")
        self.connection = Connection(workspace, settings)
        self.max_open_tasks = settings.review.max_open_tasks
        self.taxonomy = load_taxonomy(workspace.root)
        self.pictures = Pictures(BlobStore(workspace.blobs))
        self.served = ServedImages(self.connection, self.workspace_id, self.pictures)
        self._name, self._review = workspace.root.name, settings.review

    def gate_roles(self) -> list[str]:
        gates = self._review.gates_in_use()
        return [*gates, *(role_of(gate, adjudication=True) for gate in gates if gate in list(Gate))]

    def _mark(self, role: str) -> str:
        return f"[ccd {digest(self.workspace_id, role)[:12]}]"

    def projects(self) -> dict[str, Project]:
        roles = [role_of(gate, adjudication=second) for gate in _TITLES for second in (False, True)]
        found: dict[str, Project] = {}
        for listed in sorted(self.connection.projects(), key=lambda listed: listed["id"]):
            for role in roles:
                if self._mark(role) in (listed["description"] or ""):
                    stamp = digest(listed["id"], listed["created_at"])[:12]
                    found.setdefault(role, Project(role, listed["id"], stamp))
        return found

    def ensure_projects(self, roles: list[str]) -> dict[str, Project]:
        found = self.projects()
        missing = [role for role in roles if role not in found]
        # The newest project is listed first, so the first gate is made last.
        for role in reversed(missing):
            gate, _, adjudication = role.partition(" ")
            title = f"Adjudicate {gate}" if adjudication else _TITLES[gate]
            self.connection.sdk.projects.create(
                title=f"{title} - {self._name}"[:_LONGEST_TITLE],
                description=f"Made by ccd; please leave this mark in place. {self._mark(role)}",
                **self.options(role),
            )
        return self.projects() if missing else found

    def options(self, role: str) -> dict[str, Any]:
        gate, _, adjudication = role.partition(" ")
        people = _MOST_TESTERS if gate == BLIND else self._review.people_at(gate)
        return {
            "label_config": label_config(gate, self.taxonomy, adjudication=bool(adjudication)),
            "expert_instruction": render(
                "label_studio/instructions.html", gate=gate, taxonomy=self.taxonomy
            ),
            "maximum_annotations": 1 if adjudication else people,
            "show_skip_button": not adjudication,
            # Otherwise Submit stays disabled until a pre-filled caption has been touched.
            "enable_empty_annotation": True,
        }

    def tidy_list(self, project: Project) -> None:
        """A column exists only once a task has its data."""
        call = self.connection.call
        columns = self.connection.json("api/dm/columns/", project=project.id)["columns"]
        ids = (".".join(filter(None, (c.get("parent"), c["id"]))) for c in columns)
        hidden = sorted({f"tasks:{own}" for own in ids} - {*_LISTED, *_PICTURES, "tasks:data"})
        shown = {
            "hiddenColumns": {"explore": hidden, "labeling": hidden},
            "columnsDisplayType": dict.fromkeys(_PICTURES, "Image"),
        }
        if views := self.connection.json("api/dm/views/", project=project.id):
            call("PATCH", f"api/dm/views/{views[0]['id']}/", {"data": views[0]["data"] | shown})
        else:
            data = {"title": "Tasks"} | shown
            call("POST", "api/dm/views/", {"project": project.id, "data": data})

    def serve_images(self, project: Project, progress: Progress) -> bool:
        """Label Studio serves no local file until some project has a storage that holds it."""
        self.served.folder.mkdir(parents=True, exist_ok=True)
        storages, path = self.connection.sdk.import_storage.local, self.served.folder_on_server
        try:
            with self.connection.explained():
                if all(storage.path != path for storage in storages.list(project=project.id)):
                    storages.create(project=project.id, path=path, title="ccd images (do not sync)")
        except Unavailable as error:
            progress.say(
                f"Annotators will see no images: {error} The server needs local files turned on, "
                "and review.images must be its document root. `ccd doctor` checks it."
            )
            return False
        return True


def set_up(workspace: Workspace, settings: Settings, progress: Progress) -> Studio:
    studio = Studio(workspace, settings)
    with studio.connection.explained():
        for project in studio.ensure_projects(studio.gate_roles()).values():
            if not studio.serve_images(project, progress):
                break
    return studio


def invitation_link(workspace: Workspace, settings: Settings) -> str:
    connection = Connection(workspace, settings)
    with connection.explained():
        token = connection.json("api/invite")["token"]
    return f"{connection.public_url}/user/signup/?token={token}"


def self_test(workspace: Workspace, settings: Settings) -> str:
    """Fetches an image through the server, as an annotator's browser will."""
    studio = set_up(workspace, settings, Progress())
    connection = studio.connection
    name = studio.served.url(studio.pictures.save(sample_image())).partition("?d=")[2]
    with connection.explained():
        response = connection.request("GET", ROUTE, params={"d": name})
    if response.content != (connection.document_root / name).read_bytes():
        raise Unavailable(
            f"{connection.url} does not serve the images in {studio.served.folder} (it answered "
            f"{response.status_code}). It needs LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true, "
            "and review.images must be its LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT."
        )
    return f"{connection.url} has the projects, and served an image"
