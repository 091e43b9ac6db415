#!/usr/bin/env bash
# topo-needs: resmoke
exec "$(dirname "$0")/helper_run.sh"
