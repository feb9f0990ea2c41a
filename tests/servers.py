"""Servers on loopback: one that plays a script, for faults, and a real one."""

import contextlib
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading

from tests.helpers import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def scripted(respond):
    """`respond(request)` gives a status, a body and headers. It yields the server's address."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = json.loads(
                self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"
            )
            status, body, headers = respond(self)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | headers).items():
                self.send_header(name, value)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(content * (self.command != "HEAD"))

        def do_HEAD(self):
            self.do_POST()

        def do_GET(self):
            self.do_POST()

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def transformers_serve(log):
    port = free_port()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", "--dtype=float32"]
    command += ["--device=cpu", "--host=127.0.0.1", f"--port={port}"]
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listening, process)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
