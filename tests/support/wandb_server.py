"""A stand-in for wandb's server on loopback, which knows enough for `wandb sync` and keeps what is uploaded."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.files[self.path] = self._body()
        self._answer({})

    def do_POST(self):
        request = json.loads(self._body())
        name = request.get("operationName", "file_stream")
        self.server.requests.append((name, request.get("variables", request)))
        self._answer({"data": self._data(name, request.get("variables") or {})})

    def _data(self, name, given):
        def upload(path):
            return {"uploadUrl": f"{self.server.url}/{path}", "uploadHeaders": []}

        if name == "UpsertBucket":
            project = {"name": given.get("project"), "entity": {"name": given.get("entity") or "me"}}
            return {"upsertBucket": {"bucket": {"id": "1", "name": given.get("name"), "project": project}}}
        if name == "CreateRunFiles":
            files = [{"name": file} | upload(f"files/{file}") for file in given["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        if name == "CreateArtifact":
            return {"createArtifact": {"artifact": {"id": "1", "state": "PENDING", "artifactSequence": {}}}}
        if name == "CreateArtifactManifest":
            return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": upload("manifest")}}}
        if name == "CreateArtifactFiles":
            asked = given["input"]["artifactFiles"]
            files = [upload(f"artifact/{file['name']}") | {"artifact": {"id": "1"}} for file in asked]
            return {"createArtifactFiles": {"files": {"edges": [{"node": file} for file in files]}}}
        return {"viewer": {"id": "1", "entity": "me", "username": "me"}}

    def _body(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        return gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body

    def _answer(self, content):
        content = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.files, server.requests = f"http://127.0.0.1:{server.server_port}", {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
