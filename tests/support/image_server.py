"""A loopback web server that gives scripted replies."""

import io
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.photos import photo


def jpeg(seed, size=(160, 120)):
    buffer = io.BytesIO()
    photo(seed, size).save(buffer, "JPEG")
    return buffer.getvalue()


def reply(body=b"", status=200, **headers):
    def send(handler):
        handler.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return send


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        replies = self.server.routes.get(self.path, [reply(status=404)])
        with suppress(OSError):
            (replies.pop(0) if len(replies) > 1 else replies[0])(self)

    def log_message(self, *_):
        pass


class ImageServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.scheme = "https" if tls else "http"
        self.routes = {}
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def serve(self, path, *replies, host="127.0.0.1"):
        """Give the replies in turn, and the last one from then on. Returns the URL."""
        self.routes[path] = list(replies)
        return self.url(path, host)

    def url(self, path, host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.server_port}{path}"

    @property
    def paths(self):
        return [path for path, _ in self.requests]
