# A primary that is cut off takes a write that nobody else gets, and later rolls it back. Valid.
version: 1
trace: true
steps:
  - wait: { role: primary }
  - run: { exec: [python3, /scripts/probe_cluster.py, write, 3] }
  - inject: { id: cut, fault: partition, target: primary }
  - run: { exec: [python3, /scripts/probe_cluster.py, write, 1] }
  - wait: { role: primary, except: cut }
  # Until the third member holds an entry of the new term, it could still fetch that write, and roll back too.
  - run: { exec: [python3, /scripts/probe_cluster.py, write, majority] }
  - heal: cut
  - wait: { log: Rollback complete, service: cut }
