"""How the agent says that no retry would help."""

import sys
from typing import NoReturn


def refuse(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(2)
