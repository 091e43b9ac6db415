#!/usr/bin/env bash
# Runs one function of helper_commands.js in the mongo shell.
set -euo pipefail
cd "$(dirname "$0")"

# Antithesis steers /dev/urandom, so a seed from there lets it explore and replay our choices.
seed=$(od -An -N4 -tu4 /dev/urandom)

# Values reach the script through the environment, where no quoting can go wrong.
if output=$(TEST_COMMAND=$1 TEST_SEED=$seed mongo --nodb --norc --quiet helper_lib.js helper_commands.js); then
  echo "$output"
else
  # The shell prints its errors on stdout.
  echo "$output" >&2
  exit 1
fi
