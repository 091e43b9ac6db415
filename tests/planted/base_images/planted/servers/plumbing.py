"""What the servers with planted bugs have in common: requests as lines of JSON, logs and files."""

import json
import os
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

PORT = 7000
NAME = socket.gethostname()
DATA = Path("/data")
# With this argument, a server lacks its bug.
IS_FIXED = "fixed" in sys.argv


class RefusedError(Exception):
    """The request certainly had no effect."""


def log(text):
    sys.stdout.write(f"{time.strftime('%b %d %H:%M:%S')} {NAME} {text}\n")
    sys.stdout.flush()


def call(host, *request, timeout=1.0):
    with socket.create_connection((host, PORT), timeout) as connection:
        connection.sendall(json.dumps(request).encode() + b"\n")
        line = connection.makefile().readline()
    if not line.endswith("\n"):
        raise ConnectionResetError
    reply = json.loads(line)
    if "refused" in reply:
        raise RefusedError(reply["refused"])
    return reply["result"]


def serve(**handlers):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            line = self.rfile.readline()
            if not line.endswith(b"\n"):
                return
            name, *arguments = json.loads(line)
            try:
                reply = {"result": handlers[name](*arguments)}
            except RefusedError as error:
                reply = {"refused": str(error)}
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address, daemon_threads, request_queue_size = True, True, 128

        def handle_error(self, *_):
            log(f"a request failed: {type(sys.exception()).__name__}")

    Server(("", PORT), Handler).serve_forever()


def every(seconds, work):
    def repeat():
        while True:
            time.sleep(seconds)
            work()

    threading.Thread(target=repeat, daemon=True).start()


def read_rows(name):
    """A row that a crash cut short was never acknowledged."""
    lines = (DATA / name).read_text().splitlines() if (DATA / name).exists() else []
    return [json.loads(line[:-1]) for line in lines if line.endswith(";")]


def append_rows(name, rows):
    with open(DATA / name, "a") as file:
        file.writelines(f"\n{json.dumps(row)};" for row in rows)
        file.flush()
        os.fsync(file.fileno())


def load_rows(name):
    """A killed process may have left rows that it had not yet synced."""
    append_rows(name, [])
    return read_rows(name)


def replace_rows(name, rows):
    (DATA / f"{name}.new").unlink(missing_ok=True)
    append_rows(f"{name}.new", rows)
    os.rename(DATA / f"{name}.new", DATA / name)
    folder = os.open(DATA, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def elements(rows, key):
    return sorted({element for its_key, element in rows if its_key == key})
