"""A stand-in for the Hugging Face Hub, which serves folders as repositories."""

import hashlib
import re
from urllib.parse import unquote

from tests.support.loopback import Response, Service

COMMIT = "c" * 40


class Hub(Service):
    def __init__(self, repositories):
        self.repositories = repositories
        super().__init__()

    def answer(self, request):
        path = re.sub(r"^(/api)?/datasets/", "/", request.path)
        found = re.fullmatch(r"(/api/models)?/([^/]+/[^/]+)/?(\w*)/?[^/]*/?(.*)", path)
        if not found or found[2] not in self.repositories:
            return Response({}, 404, {"X-Error-Code": "RepoNotFound"})
        folder, action = self.repositories[found[2]], found[3]
        files = {str(p.relative_to(folder)): p for p in folder.rglob("*") if p.is_file()}
        if action == "tree":
            sizes = {name: path.stat().st_size for name, path in files.items()}
            return Response(
                [{"type": "file", "path": n, "size": s, "oid": n} for n, s in sizes.items()]
            )
        if action != "resolve":
            siblings = [{"rfilename": name} for name in files]
            return Response({"id": found[2], "sha": COMMIT, "siblings": siblings})
        if not (path := files.get(unquote(found[4]))):
            return Response({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        data = path.read_bytes()
        tag = f'"{hashlib.sha256(data).hexdigest()}"'
        return Response(data, headers={"ETag": tag, "X-Repo-Commit": COMMIT})

    def downloads(self):
        return [r.path for r in self.requests if r.method == "GET" and "/resolve/" in r.path]
