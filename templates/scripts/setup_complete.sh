#!/bin/sh
# Tells Antithesis that testing can start: once, however often this container restarts.
#   --check   succeed if the container is ready; its healthcheck
#   --reset   the container is starting again, and is not ready yet
set -eu

ready=/tmp/setup_complete.ready
emitted=/tmp/setup_complete.emitted
event='{"antithesis_setup": {"status": "complete", "details": null}}'

case "${1-}" in
  --check) test -s "$ready" ;;
  --reset) : >"$ready" ;;
  *)
    if [ ! -e "$emitted" ]; then
      if [ -n "${ANTITHESIS_OUTPUT_DIR-}" ]; then
        echo "$event" >>"$ANTITHESIS_OUTPUT_DIR/sdk.jsonl"
      fi
      echo "setup_complete"
      : >"$emitted"
    fi
    echo ready >"$ready"
    ;;
esac
