#!/usr/bin/env bash
# topo-needs: replication
exec "$(dirname "$0")/helper_run.sh" transaction
