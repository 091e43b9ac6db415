#!/usr/bin/env bash
PYTHONPATH=/scripts exec python3 "$(dirname "$0")/helper_writes.py" finish
