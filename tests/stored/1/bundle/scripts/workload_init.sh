#!/bin/bash
set -euo pipefail

/scripts/setup_complete.sh --reset
/scripts/setup_complete.sh

# Test Composer runs its commands in this container, so it must stay up.
exec sleep infinity
