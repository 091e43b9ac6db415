#!/bin/bash
# An acknowledged write is seen by the next read, whichever node serves it.
set -euo pipefail
# shellcheck source=/dev/null
source "${0%/*}/helper_lib.sh"

key=key-$SRANDOM-$SRANDOM value=$SRANDOM
patiently etcd_client put "$key" "$value"
found=$(patiently etcd_client get --print-value-only "$key")
[[ $found == "$value" ]] || { echo "$key holds '$found', not '$value'" >&2; exit 1; }
