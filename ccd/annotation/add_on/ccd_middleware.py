"""Adds ccd's script to Label Studio's pages, and lets an open screen keep its task."""

import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.utils.timezone import now
from tasks.models import Task

_SCRIPT = Path(__file__).with_name("screens.js")
_APP = b'<div class="app-wrapper">'
_HOLD = re.compile(r"/ccd/tasks/(\d{1,18})/(hold|look)")


def add_on(get_response: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def respond(request: Any) -> Any:
        if request.path_info == "/ccd/screens.js":
            return HttpResponse(_SCRIPT.read_bytes(), content_type="text/javascript; charset=utf-8")
        if request.method == "POST" and (asked := _HOLD.fullmatch(request.path_info)):
            return HttpResponse(status=_hold(request, int(asked[1]), asked[2] == "hold"))
        response = get_response(request)
        if not response.streaming and response.get("Content-Type", "").startswith("text/html"):
            tag = f'<script src="{settings.HOSTNAME}/ccd/screens.js"></script>'.encode()
            response.content = response.content.replace(_APP, tag + _APP, 1)
        return response

    return respond


def _hold(request: Any, task_id: int, is_at_work: bool) -> int:
    if not (user := request.user).is_authenticated:
        return 401
    task = Task.objects.for_user(user).filter(pk=task_id).first()
    # A page from before the screens sent keys asks without one.
    if task is None or request.GET.get("key") not in (None, task.data.get("key")):
        return 410
    if is_at_work:
        until = now() + timedelta(seconds=settings.TASK_LOCK_TTL)
        if not task.locks.filter(user=user).update(expire_at=until) and not task.has_lock(user):
            task.set_lock(user)
    return 204
