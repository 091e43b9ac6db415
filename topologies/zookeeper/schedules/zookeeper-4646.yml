# ZOOKEEPER-4646: a follower acknowledges NEWLEADER before its logging thread has written anything. The
# leader serves a write that only it has on disk, and after a crash a value that was read is gone.
version: 1
steps:
  # Of two with empty logs, the higher number leads.
  - inject: { fault: wipe, target: all }
  - start: zk1
  - start: zk2
  - run: { exec: [python3, /scripts/zk.py, serving, zk2] }
  - start: zk3
  - run: { exec: [python3, /scripts/zk.py, write, zk3, old] }
  - run: { exec: [python3, /scripts/zk.py, read, zk1, zk2, zk3] }
  - wait: 1s
  - inject: { fault: kill, target: zk3 }

  # Only zk2 logs `new`.
  - hold: { point: proposal, service: zk1 }
  - run: { exec: [python3, /scripts/zk.py, send, zk2, new] }
  - wait: { point: proposal, service: zk1 }
  - wait: 1s
  - inject: { fault: kill, target: [zk1, zk2] }
  - release: { point: proposal, service: zk1 }

  # zk2 leads again, and commits it on zk3's word.
  - hold: { point: logger_starts, service: zk3 }
  - start: zk2
  - start: zk3
  - run: { exec: [python3, /scripts/zk.py, read, zk2], output: new }
  - inject: { fault: kill, target: [zk2, zk3] }
  - release: { point: logger_starts, service: zk3 }

  - start: zk1
  - start: zk3
  - run: { exec: [python3, /scripts/zk.py, read, zk1, zk3] }
  - start: zk2
  - run: { exec: [python3, /scripts/zk.py, read, zk2] }
