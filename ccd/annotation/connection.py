"""Finds the workspace's Label Studio and talks to it, through label-studio-sdk."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from pathlib import Path
from typing import Any, cast

import httpx

from ccd.core.errors import InputError, Unavailable
from ccd.core.secrets import keep_secret, redact, secret
from ccd.core.settings import Settings
from ccd.store.workspace import ServerAccount, Workspace

_PAGE = 500
# Naming the fields halves a page's time. The one list applies to tasks and to their annotations.
_TASK_FIELDS = (
    "id,data,is_labeled,annotations,"
    "result,was_cancelled,lead_time,completed_by,updated_by,created_at,updated_at"
)
_TIMEOUT_SECONDS = 300


class OwnServer(ServerAccount):
    folder = "label-studio"
    remedy = "Restore it from a backup: the server knows its owner by this login."
    public_url: str
    email: str
    password: str
    token: str
    # Where it listens, if that is not loopback.
    host: str | None = None


class Connection:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        review, own = settings.review, OwnServer.load(workspace)
        if review.url:
            self.url = self.public_url = review.url
            token = secret("LABEL_STUDIO_API_KEY")
            if not token:
                raise InputError(f"Set LABEL_STUDIO_API_KEY to a token for {review.url}.")
            root = review.images or os.environ.get("LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT")
            remedy = "Check LABEL_STUDIO_API_KEY; an organisation can turn legacy tokens off."
        elif own:
            self.url, self.public_url = own.url, own.public_url
            token, root = keep_secret(own.token), None
            remedy = "Is another server using its port?"
        else:
            raise Unavailable(
                "Label Studio has not been started yet: `ccd serve label-studio` does it."
            )
        self._token_remedy = remedy
        self.document_root = workspace.root / Path(root or f"{OwnServer.folder}/files").expanduser()
        self.root_on_server = (review.url and review.server_images) or str(self.document_root)
        self.server_time = datetime.now(UTC)
        self._http = httpx.Client(
            timeout=_TIMEOUT_SECONDS, event_hooks={"response": [self._note_time]}
        )
        from label_studio_sdk import LabelStudio

        with self.explained():
            self.sdk: Any = LabelStudio(
                base_url=self.url, api_key=token, httpx_client=self._http, timeout=_TIMEOUT_SECONDS
            )

    def close(self) -> None:
        self._http.close()

    def _note_time(self, response: httpx.Response) -> None:
        if date := response.headers.get("date"):
            self.server_time = parsedate_to_datetime(date)

    @contextmanager
    def explained(self) -> Iterator[None]:
        from label_studio_sdk.core.api_error import ApiError

        try:
            yield
            return
        except (httpx.HTTPError, json.JSONDecodeError) as error:
            fault = f"does not answer ({type(error).__name__})."
        except ApiError as error:
            fault = f"answered {error.status_code}: {redact(str(error.body))[:300]}"
            if error.status_code in (401, 403):
                fault = f"refuses the token. {self._token_remedy}"
        raise Unavailable(f"Label Studio at {self.url} {fault}") from None

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """With the SDK's authentication, for what it has no call for or is slow to parse."""
        client = self.sdk._client_wrapper.httpx_client
        return cast(httpx.Response, client.request(path, method=method, **options))

    def json(self, path: str, **parameters: Any) -> Any:
        return _successful(self.request("GET", path, params=parameters)).json()

    def call(self, method: str, path: str, body: object = None) -> Any:
        """For one task or annotation. None if someone has just deleted it."""
        response = self.request(method, path, json=body)
        has_answer = response.status_code != 404 and _successful(response).content
        return response.json() if has_answer else None

    def projects(self) -> Iterator[dict[str, Any]]:
        fields = "id,description,created_at"
        for page in count(1):
            body = self.json("api/projects/", page=page, page_size=100, include=fields)
            yield from body["results"]
            if not body.get("next"):
                return

    def totals(self, *projects: int) -> dict[int, tuple[int, int]]:
        """Each project's number of tasks, and of annotations and skips."""
        fields = "id,task_number,total_annotations_number,skipped_annotations_number"
        ids = ",".join(map(str, projects))
        return {
            each["id"]: (
                each["task_number"],
                each["total_annotations_number"] + each["skipped_annotations_number"],
            )
            for each in self.json("api/projects/counts/", ids=ids, include=fields)["results"]
        }

    def tasks(self, project: int, changed_after: str | None) -> Iterator[list[dict[str, Any]]]:
        """Pages of tasks with their annotations. Going by id keeps pages stable under edits."""
        last = 0
        while True:
            items = [_after("id", "Number", last)]
            if changed_after:
                items.append(_after("updated_at", "Datetime", changed_after))
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            body = self.json(
                "api/tasks/",
                project=project,
                page_size=_PAGE,
                fields="all",
                include=_TASK_FIELDS,
                query=json.dumps(query),
            )
            yield (page := body["tasks"])
            # A server may cap its pages without a word, so a short one need not be the last.
            if not page or len(page) == body.get("total"):
                return
            last = page[-1]["id"]


def _after(field: str, kind: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{field}", "type": kind, "value": value, "operator": "greater"}


def _successful(response: httpx.Response) -> httpx.Response:
    from label_studio_sdk.core.api_error import ApiError

    if not response.is_success:
        raise ApiError(status_code=response.status_code, body=response.text)
    return response
