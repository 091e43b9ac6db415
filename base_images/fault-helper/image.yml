# What `topo test` injects faults with. On a host without apt, the Dockerfile builds the same.
debian: [e2fsprogs, iptables, nftables, python3, tcc]
files:
  /agent: agent
