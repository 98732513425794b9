"""A stand-in for the Hugging Face Hub's dataset repositories, with the limits that it states."""

import base64
import hashlib
import json
import re
from collections import Counter
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote

import yaml

from tests.support.loopback import Response, Service

TOKEN = "hf_sesame"
_ROUTE = re.compile(r"(/api)?/datasets/([^/]+/[^/]+?)(?:\.git/info)?(?:/([\w-]+)/?([^/]*)/?(.*))?")


class UploadHub(Service):
    def __init__(self, most_in_a_folder=10_000):
        self.most_in_a_folder = most_in_a_folder
        self.repositories, self.objects = {}, {}
        super().__init__()

    def answer(self, request):
        if request.path.startswith("/storage/"):
            self.objects[hashlib.sha256(request.body).hexdigest()] = request.body
            return Response()
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Response({"error": "Invalid username or password."}, 401)
        if request.path == "/api/validate-yaml":
            return _validate(request.json["content"])
        if request.path == "/api/repos/create":
            return self._create(request.json)
        found = _ROUTE.fullmatch(unquote(request.path))
        if not found or not (repository := self.repositories.get(found[2])):
            return Response({}, 404, {"X-Error-Code": "RepoNotFound"})
        action = getattr(self, f"_{found[3] or 'revision'}".replace("-", "_"))
        return action(repository, request, found[4] or "main", found[5])

    def download(self, name, revision, folder):
        for path, data in self.repositories[name].revisions[revision].items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        return folder

    def _create(self, asked):
        name = f"{asked['organization']}/{asked['name']}"
        reply = Response({"url": f"{self.url}/datasets/{name}"}, 200)
        if name in self.repositories:
            reply.status = 409
        else:
            self.repositories[name] = SimpleNamespace(
                name=name,
                private=asked.get("visibility") == "private",
                revisions={"main": {".gitattributes": b"*.jpg filter=lfs\n"}},
            )
        return reply

    def _revision(self, repository, request, revision, path):
        about = {"id": repository.name, "private": repository.private}
        files = [{"rfilename": name} for name in _files(repository, revision)]
        return Response(about | {"sha": _commit_of(repository, revision), "siblings": files})

    def _settings(self, repository, request, revision, path):
        repository.private = request.json["visibility"] == "private"
        return Response({})

    def _refs(self, repository, request, revision, path):
        names = repository.revisions.keys() - {"main"}
        tags = [{"name": n, "ref": f"refs/tags/{n}", "targetCommit": "c" * 40} for n in names]
        return Response({"branches": [], "converts": [], "tags": tags})

    def _tag(self, repository, request, revision, path):
        if request.method == "DELETE":
            del repository.revisions[revision]
            return Response({})
        if request.json["tag"] in repository.revisions:
            return Response({"error": "Tag reference exists already"}, 409)
        repository.revisions[request.json["tag"]] = dict(repository.revisions[revision])
        return Response({})

    def _tree(self, repository, request, revision, path):
        start, deep = f"{path}/" * bool(path), request.query.get("recursive", "").lower() == "true"
        entries = {}
        for name, data in _files(repository, revision).items():
            if name.startswith(start):
                parts = name.split("/")
                for depth in range(start.count("/") + 1, len(parts) + 1):
                    if (own := "/".join(parts[:depth])) == name:
                        entries[own] = _entry(name, data)
                    else:
                        entries[own] = {"type": "directory", "path": own, "oid": "d"}
                    if not deep:
                        break
        missing = Response({}, 404, {"X-Error-Code": "EntryNotFound"})
        return Response(list(entries.values())) if entries else missing

    def _paths_info(self, repository, request, revision, path):
        files, asked = _files(repository, revision), parse_qs(request.body.decode())["paths"]
        return Response([_entry(name, files[name]) for name in asked if name in files])

    def _resolve(self, repository, request, revision, path):
        headers = {"X-Repo-Commit": _commit_of(repository, revision)}
        if (data := _files(repository, revision).get(path)) is None:
            return Response({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        return Response(data, headers=headers | {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'})

    def _preupload(self, repository, request, revision, path):
        def mode(name):
            return "lfs" if _is_large(name) else "regular"

        names = (file["path"] for file in request.json["files"])
        files = [{"path": n, "uploadMode": mode(n), "shouldIgnore": False} for n in names]
        return Response({"files": files})

    def _lfs(self, repository, request, revision, path):
        def actions(oid):
            upload = {"actions": {"upload": {"href": f"{self.url}/storage/{oid}"}}}
            return {} if oid in self.objects else upload

        return Response({"objects": [o | actions(o["oid"]) for o in request.json["objects"]]})

    def _lfs_files(self, repository, request, revision, path):
        if request.method == "POST":
            for oid in request.json["deletions"]["sha"]:
                del self.objects[oid]
            return Response({})
        trees = repository.revisions.values()
        names = {hashlib.sha256(d).hexdigest(): n for files in trees for n, d in files.items()}
        about = {"oid": "p" * 40, "pushedAt": "2026-01-01T00:00:00.000Z", "size": 1}
        return Response([about | {"fileOid": o, "filename": names[o]} for o in self.objects])

    def _commit(self, repository, request, revision, path):
        files = dict(repository.revisions[revision])
        for line in map(json.loads, request.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.objects[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        if max(Counter(name.rpartition("/")[0] for name in files).values()) > self.most_in_a_folder:
            return Response({"error": "too many files per directory"}, 400)
        repository.revisions[revision] = files
        url = f"{self.url}/datasets/{repository.name}/commit/{'c' * 40}"
        return Response({"commitUrl": url, "commitOid": "c" * 40})


def _commit_of(repository, revision):
    return revision if len(revision) == 40 else hashlib.sha1(revision.encode()).hexdigest()


def _files(repository, revision):
    by_commit = {_commit_of(repository, n): files for n, files in repository.revisions.items()}
    return by_commit[_commit_of(repository, revision)]


def _is_large(name):
    return name.endswith((".jpg", ".zip", ".bin"))


def _entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data)}
    if not _is_large(name):
        return entry | {"oid": hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()}
    large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return entry | {"oid": "p" * 40, "lfs": large}


def _validate(card):
    link = yaml.safe_load(card.split("---\n")[1]).get("license_link", "LICENSE")
    if link in ("LICENSE", "LICENSE.md") or link.startswith("https://"):
        return Response({"errors": [], "warnings": []})
    return Response({"errors": [{"message": '"license_link" must be a valid uri'}]}, 400)
