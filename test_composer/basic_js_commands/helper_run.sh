#!/usr/bin/env bash
# Runs one function of helper_commands.js in the mongo shell.
set -euo pipefail
cd "$(dirname "$0")"

# Antithesis steers /dev/urandom, so a seed from there lets it explore and replay our choices.
seed=$(od -An -N4 -tu4 /dev/urandom)

# Values reach the script through the environment, where no quoting can go wrong.
export TEST_COMMAND=$1 TEST_SEED=$seed

# One write for each assertion, so that those of concurrent commands cannot interleave.
# The shell prints its errors on stdout, so the rest is held until the outcome is known.
sort_output() {
  local line
  while IFS= read -r line; do
    if [[ $line != "SDK "* ]]; then
      echo "$line"
    elif [[ -n ${ANTITHESIS_OUTPUT_DIR-} ]]; then
      echo "${line#SDK }" >>"$ANTITHESIS_OUTPUT_DIR/sdk.jsonl"
    fi
  done
}

if output=$(mongo --nodb --norc --quiet helper_lib.js helper_commands.js | sort_output); then
  echo "$output"
else
  echo "$output" >&2
  exit 1
fi
