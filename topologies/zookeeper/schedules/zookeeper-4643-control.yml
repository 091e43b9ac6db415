# As zookeeper-4643.yml, but the follower dies just before it writes the epoch, and nothing is lost.
version: 1
steps:
  - run: { exec: [python3, /scripts/zk.py, write, zk1, old] }
  - run: { exec: [python3, /scripts/zk.py, read, zk1, zk2, zk3] }
  - inject: { fault: kill, target: zk3 }
  - run: { exec: [python3, /scripts/zk.py, write, zk1, new] }
  - run: { exec: [python3, /scripts/zk.py, read, zk1, zk2] }
  - inject: { fault: kill, target: [zk1, zk2] }

  # zk2 leads, and zk3 dies as it synchronises.
  - hold: { point: new_leader, service: zk3 }
  - start: zk2
  - start: zk3
  - crash: { point: new_leader, service: zk3 }
  - inject: { fault: kill, target: zk2 }

  - start: zk1
  - start: zk3
  - run: { exec: [python3, /scripts/zk.py, read, zk1, zk3] }
  - start: zk2
  - run: { exec: [python3, /scripts/zk.py, read, zk2] }
