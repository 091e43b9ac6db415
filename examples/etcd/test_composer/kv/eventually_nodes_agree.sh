#!/bin/bash
# Once faults stop, every node's own copy is the same.
set -euo pipefail
# shellcheck source=/dev/null
source "${0%/*}/helper_lib.sh"

nodes_agree() {
  local copies
  copies=$(for node in etcd1 etcd2 etcd3; do
    ETCDCTL_ENDPOINTS=$node:2379 etcd_client get --consistency=s --prefix key- | sha256sum || exit
  done) || return
  [[ $(uniq <<<"$copies" | wc -l) == 1 ]] || { echo "the nodes differ: $copies" >&2; return 1; }
}
patiently nodes_agree
