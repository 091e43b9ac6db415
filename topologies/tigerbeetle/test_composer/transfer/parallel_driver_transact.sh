#!/usr/bin/env bash
PYTHONPATH=/scripts exec python3 "$(dirname "$0")/helper_transfer.py" drive
