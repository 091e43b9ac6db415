#!/usr/bin/env bash
WRITE_CONCERN=1 PYTHONPATH=/scripts exec python3 "$(dirname "$0")/helper_writes.py" drive
