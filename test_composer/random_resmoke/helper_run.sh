#!/usr/bin/env bash
# Runs one test of the suite, chosen at random. Antithesis steers /dev/urandom, and so the choice.
set -euo pipefail
seed=$(od -An -N4 -tu4 /dev/urandom)
exec /scripts/run_resmoke.sh --seed "${seed// /}" --shuffle --sanityCheck
