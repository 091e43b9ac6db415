#!/usr/bin/env bash
exec "$(dirname "$0")/helper_run.sh" find
