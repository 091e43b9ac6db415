"""A set in one file, served over TCP. With the argument `sync`, it syncs before it answers."""

import os
import socketserver
import sys

FILE = os.open("/data/set", os.O_RDWR | os.O_APPEND | os.O_CREAT)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            key, *element = line.split()
            if element:
                os.write(FILE, b"\n" + line)
                if "sync" in sys.argv:
                    os.fsync(FILE)
            rows = [] if element else map(bytes.split, os.pread(FILE, 1 << 24, 0).splitlines())
            self.wfile.write(b" ".join(row[1] for row in rows if row[:1] == [key]) + b"\n")


socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("", 7000), Handler).serve_forever()
