"""Does one job, given as JSON, inside whichever of a node's namespaces this container shares.

A job that lasts prints "ready", or answers requests on its input. It undoes itself on SIGTERM.
"""

import importlib
import json
import signal
import sys

MODULES = {
    "collect": "collect",
    "attend": "attend",
    "keep_links": "network",
    "keep_disks": "storage",
    "disk": "disk",
    "kill_commands": "processes",
    "check_clock": "processes",
    "idle": "processes",
}

if __name__ == "__main__":
    if sys.argv[1] == "--compile":
        # Importing leaves the bytecode that spares every later agent half a second.
        for module in MODULES.values():
            importlib.import_module(module)
        sys.exit()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    job = {key: value for key, value in json.loads(sys.argv[1]).items() if value is not None}
    getattr(importlib.import_module(MODULES[job["do"]]), job["do"])(job)
