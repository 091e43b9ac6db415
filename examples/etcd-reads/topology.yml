description: Three of Debian's etcd servers, whose reads should be linearizable
services:
  etcd: { count: 3, image: etcd-debian, script: etcd.sh, port: 2379 }
  workload:
    image: etcd-python
    command: [python3, /scripts/gateway.py, ready]
test_composer: [registers]
probes:
  roles: [python3, /scripts/gateway.py, roles]
  role_names: [leader, follower]
  recovered: [python3, /scripts/gateway.py, ready]
