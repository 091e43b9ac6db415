#!/usr/bin/env python3
"""Antithesis assertions for Python commands, with no SDK. Outside a run they do nothing."""

import json
import os
from typing import Literal


class Assertion:
    def __init__(self, kind: Literal["Always", "Sometimes"], message: str) -> None:
        self.kind, self.message = kind, message

    def declare(self) -> None:
        """Call this early, so that an assertion that is never reached is noticed."""
        self._emit(hit=False, condition=False, details=None)

    def check(self, condition: bool, details: object = None) -> bool:
        self._emit(hit=True, condition=condition, details=details)
        return condition

    def _emit(self, **outcome: object) -> None:
        folder = os.environ.get("ANTITHESIS_OUTPUT_DIR")
        if not folder:
            return
        location = {"class": "", "function": "", "file": "", "begin_line": 0, "begin_column": 0}
        kinds = {"assert_type": self.kind.lower(), "display_type": self.kind, "must_hit": True}
        names = {"message": self.message, "id": self.message, "location": location}
        with open(f"{folder}/sdk.jsonl", "ab", buffering=0) as output:
            output.write(
                json.dumps({"antithesis_assert": kinds | names | outcome}).encode() + b"\n"
            )
