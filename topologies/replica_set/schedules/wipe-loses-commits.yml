# Of the two members that hold a committed write, one is wiped while the other is down. It then votes
# for the third, which never had the write. Invalid: NeverRollbackCommitted.
version: 1
trace: true
steps:
  - inject: { fault: kill, target: database3 }
  - run: { exec: [python3, /scripts/probe_cluster.py, write, majority] }
  - inject: { fault: kill, target: [database1, database2] }
  - inject: { fault: wipe, target: database2 }
  - start: database2
  - start: database3
  - run: { exec: [python3, /scripts/probe_cluster.py, write, majority] }
  - start: database1
  - wait: { log: Rollback complete, service: database1 }
