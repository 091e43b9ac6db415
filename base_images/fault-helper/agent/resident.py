"""For agents that stay, and so can act within milliseconds."""

import json
import sys
from collections.abc import Callable
from typing import Any

Request = dict[str, Any]


def serve(answer: Callable[[Request], object]) -> None:
    """Answers each line of the input. It ends when topo does, however that comes about."""
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"number": request["number"], "answer": answer(request)}), flush=True)
