"""A real Label Studio, started as a user starts it, and scripted accounts on it."""

import json
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
from filelock import FileLock
from platformdirs import user_cache_path

from ccd.annotation.connection import OwnServer
from ccd.core.progress import Progress
from ccd.servers import label_studio
from ccd.servers.processes import free_port, installed
from tests.support.projects import REPOSITORY, ccd_command

PASSWORD = "a-scripted-password"


def blank_data():
    """Its migrations take most of a first start, so only the tutorial's test repeats them."""
    programs = installed("label-studio", label_studio.VERSION, Progress())
    blank = user_cache_path("ccd") / f"blank-label-studio-{label_studio.VERSION}"
    with FileLock(f"{blank}.lock"), tempfile.TemporaryDirectory(dir=blank.parent) as folder:
        if not blank.exists():
            nobody = OwnServer(url="", public_url="", email="", password="", token="")
            environment = label_studio._environment(programs, Path(folder), nobody)
            command = [programs / "label-studio", "version"]
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
            Path(folder, "data").rename(blank)
    return blank


@contextmanager
def serving(workspace, *options):
    if not (folder := workspace.root / OwnServer.folder).exists():
        folder.mkdir(mode=0o700)
        shutil.copytree(blank_data(), folder / "data")
    if "--port" not in options and not OwnServer.load(workspace):
        # Two test processes that start together would both take the usual port.
        options += ("--port", free_port("127.0.0.1"))
    command = ccd_command("serve", "label-studio", workspace.root, *options)
    server = subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    try:
        assert "is ready at" in server.stdout.readline()
        yield OwnServer.load(workspace)
    finally:
        server.terminate()
        server.communicate(timeout=60)


def choice(name, value):
    return {
        "from_name": name,
        "to_name": "anchor",
        "type": "choices",
        "value": {"choices": [value]},
    }


def text(name, value):
    return {"from_name": name, "to_name": "anchor", "type": "textarea", "value": {"text": [value]}}


def aspect(name, value):
    return {
        "from_name": name,
        "to_name": "anchor",
        "type": "taxonomy",
        "value": {"taxonomy": [[value]]},
    }


def approval(data):
    """The result that accepts a task of any gate as it is."""
    if "items" in data:
        return [choice(f"verdict_{n}", "Accept") for n in range(len(data["items"]))]
    if "rows" in data:
        rows = enumerate(data["rows"])
        return [
            text(f"caption_{k}_{c}", cell["caption"])
            for k, row in rows
            for c, cell in enumerate(row["cells"])
        ]
    return [choice("verdict", "Accept")]


class Account:
    def __init__(self, url, email=None, token=None):
        self.email = email
        headers = {"Authorization": f"Token {token}"} if token else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=600, follow_redirects=True)

    def sign_up(self, link):
        form = self.http.get(link).text
        csrf = re.search(r'name="csrfmiddlewaretoken" value="([^"]+)"', form)
        fields = {"email": self.email, "password": PASSWORD, "how_find_us": "Other"}
        self.http.post(link, data=fields | {"csrfmiddlewaretoken": csrf[1] if csrf else ""})
        self.http.headers["X-CSRFToken"] = self.http.cookies.get("csrftoken", "")
        return self.http.get("/api/current-user/whoami").is_success

    def call(self, method, path, **options):
        response = self.http.request(method, path, **options).raise_for_status()
        return json.loads(response.content or "null")

    def project(self, title):
        listed = self.call(
            "GET", "/api/projects/", params={"page_size": 100, "include": "id,title"}
        )
        (found,) = (project["id"] for project in listed["results"] if project["title"] == title)
        return found

    def tasks(self, title):
        query = {"project": self.project(title), "fields": "all", "page_size": 1000}
        return self.call("GET", "/api/tasks/", params=query)["tasks"]

    def annotate(self, task, result=None, **fields):
        body = {"result": approval(task["data"]) if result is None else result, "lead_time": 4.0}
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", json=body | fields)
