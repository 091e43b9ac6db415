#!/usr/bin/env bash
# topo-needs: replication
PYTHONPATH=/scripts exec python3 "$(dirname "$0")/helper_set.py" drive
