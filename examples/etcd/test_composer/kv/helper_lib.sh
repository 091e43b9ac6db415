#!/bin/bash
# Runs a command until faults let it through, for up to about five minutes.
patiently() {
  local output
  for _ in {1..100}; do
    output=$("$@" 2>/dev/null) && echo "$output" && return
    sleep 1
  done
  "$@"
}

etcd_client() {
  etcdctl --dial-timeout=2s --command-timeout=2s "$@"
}
