#!/bin/bash
# Compose starts this once every node is healthy, so testing can begin.
set -euo pipefail

if [[ -n ${ANTITHESIS_OUTPUT_DIR-} ]]; then
  echo '{"antithesis_setup": {"status": "complete", "details": null}}' >>"$ANTITHESIS_OUTPUT_DIR/sdk.jsonl"
fi
exec sleep infinity
