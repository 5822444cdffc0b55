"""An HTTP server on loopback that answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(respond):
    """`respond(path, body, headers)` returns (status, JSON) or (status, JSON, headers), or None to hang up.

    Yields the address.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            if not (response := respond(self.path, body, self.headers)):
                return
            status, reply, *headers = response
            content = json.dumps(reply).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for header in {
                    "Content-Type": "application/json",
                    "Content-Length": len(content),
                    **dict(*headers),
                }.items():
                    self.send_header(*header)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(content)

        do_GET = do_HEAD = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:  # Left running on a closed socket, its thread would spin.
            server.shutdown()


def chat_reply(content, finish="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": message}]}


def error_reply(status, code, message="No."):
    return status, {"error": {"message": message, "code": code}}, {"retry-after-ms": "5"}
