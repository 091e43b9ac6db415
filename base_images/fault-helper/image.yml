# What `topo test` injects faults with. On a host without apt, the Dockerfile builds the same.
debian: [iptables, libfaketime, nftables, python3]
files:
  /agent: agent
