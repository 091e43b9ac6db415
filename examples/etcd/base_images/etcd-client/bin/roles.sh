#!/bin/bash
# Prints each node's role. The column of `endpoint status` that says "is leader" is the first true or false.
for node in etcd1 etcd2 etcd3; do
  status=$(ETCDCTL_ENDPOINTS=$node:2379 etcdctl --dial-timeout=500ms --command-timeout=500ms endpoint status 2>/dev/null)
  if [[ ! $status =~ ,\ (true|false), ]]; then
    echo "$node unreachable"
  elif [[ ${BASH_REMATCH[1]} == true ]]; then
    echo "$node leader"
  else
    echo "$node follower"
  fi
done
