"""A stand-in for the Hugging Face hub on the loopback interface, with caches of its own."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants

COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}  # "owner/name/path" -> bytes
        self.refusal = None  # a status and an error code, for every request
        self.requests = []

    def publish(self, name, folder):
        for file in folder.rglob("*"):
            if file.is_file():
                self.files[f"{name}/{file.relative_to(folder).as_posix()}"] = file.read_bytes()

    @property
    def downloads(self):
        return [name for method, name in self.requests if method == "GET"]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, resolves, rest = self.path[1:].partition("/resolve/")
        revision, _, path = rest.partition("/")
        name = f"{repository}/{path}"
        if resolves:
            self.server.requests.append((self.command, name))
        status, code = self.server.refusal or ((200, "") if name in self.server.files else (404, "EntryNotFound"))
        content = self.server.files[name] if status == 200 else b""
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", revision if len(revision) == 40 else COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("MESHGEN_CACHE", str(tmp_path / "converted"))
        yield server
        server.shutdown()
