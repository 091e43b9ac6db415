description: One etcd 3.4 server, which drops an event from a watch and loses a write
services:
  etcd:
    image: etcd-conda
    port: 2379
    command:
      - etcd
      - --data-dir=/data/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
  workload: { image: etcd-python }
test_composer: [watch, keys]
faults:
  custom:
    compact: { service: workload, inject: [python3, /scripts/etcd.py, compact] }
