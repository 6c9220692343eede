"""Serves the viewer's page to this machine alone, and makes it anew when a source file is saved."""

from __future__ import annotations

import contextlib
import html
import json
import os
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from spulab.explore.page import Page, describe_excerpt
from spulab.explore.recording import Recording
from spulab.support.errors import SpuError
from spulab.support.files import guarding_inputs

Versions = Sequence[Sequence[Recording]]

_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_LOOKS = 0.05
_INSTRUCTIONS_AT_ONCE = 2048
_UNTIL_IT_ASSEMBLES = (
    b'<!doctype html><meta http-equiv="refresh" content="1"><title>spulab</title><pre>%s</pre>'
)


class WatchedPage:
    """The latest page that could be made, and what went wrong since."""

    def __init__(self, files: Iterable[str], record: Callable[[], Versions]) -> None:
        self._record, self._lock = record, threading.Lock()
        self._stamps: dict[str, object] = dict.fromkeys(files, "not read yet")
        self._versions: Versions = []
        self._html = ""
        self._status: dict[str, Any] = {"edition": 0, "error": "", "change": ""}

    def renew_if_saved(self) -> None:
        stamps = {name: _stamp(name) for name in self._stamps}
        if stamps == self._stamps:
            return
        with self._lock, guarding_inputs() as read:
            try:
                versions = self._record()
                self._html = Page(versions, is_served=True).html
            except SpuError as error:
                self._status |= {"error": str(error)}
            else:
                change = _change(self._versions, versions)
                self._versions = versions
                self._status = {"edition": self._status["edition"] + 1, "error": "", "change": change}
        self._stamps = {name: _stamp(name) for name in read} | stamps
        print(self._status["error"] or self._status["change"], file=sys.stderr, flush=True)

    def answer(self, target: str) -> tuple[str, bytes]:
        """The type and the body. Raises LookupError or ValueError for anything but the page and its data."""
        path, _, query = target.partition("?")
        with self._lock:
            if path == "/":
                return "text/html", self._page()
            if path == "/status":
                return "application/json", json.dumps(self._status).encode()
            if path != "/values":
                raise LookupError(path)
            asked = {name: int(value) for name, value in urllib.parse.parse_qsl(query)}
            recording = self._versions[asked["version"]][asked["spu"]]
            instructions = range(recording.run.instructions)
            start = instructions[asked["index"]] // _INSTRUCTIONS_AT_ONCE * _INSTRUCTIONS_AT_ONCE
            (excerpt,) = recording.excerpts([instructions[start : start + _INSTRUCTIONS_AT_ONCE]])
            return "application/json", json.dumps(describe_excerpt(excerpt)).encode()

    def _page(self) -> bytes:
        if not self._html:
            return _UNTIL_IT_ASSEMBLES % html.escape(self._status["error"]).encode(errors="replace")
        edition = f'<body data-edition="{self._status["edition"]}">'
        return self._html.replace("<body>", edition, 1).encode(errors="replace")


def serve(page: WatchedPage, port: int) -> None:
    """Until Ctrl-C."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another name that leads here may be a web site's, whose scripts must not read the page.
            if self.headers["Host"] not in (
                f"{host}:{server.server_port}" for host in (_LOOPBACK, "localhost")
            ):
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            try:
                kind, body = page.answer(self.path)
            except (LookupError, ValueError):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            """The terminal is for the cycles and the errors."""

    with ThreadingHTTPServer((_LOOPBACK, port), Handler) as server:
        server.timeout = _SECONDS_BETWEEN_LOOKS
        page.renew_if_saved()
        print(f"The page is at http://{_LOOPBACK}:{server.server_port}/ until Ctrl-C.", flush=True)
        while True:
            server.handle_request()
            page.renew_if_saved()


def _stamp(name: str) -> object:
    try:
        status = os.stat(name)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _change(old: Versions, new: Versions) -> str:
    before, after = (max((each.run.cycles for each in next(iter(v), ())), default=0) for v in (old, new))
    if not old:
        return f"{after:,} cycles"
    return f"{after:,} cycles, " + (
        f"{after - before:+,} from {before:,}" if after != before else "as before"
    )
