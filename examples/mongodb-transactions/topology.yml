description: Two shards of MongoDB 4.2.6, which may call a committed transaction aborted
services:
  config: { image: mongodb-4.2, script: mongod.sh, port: 27017, faults: false, replica_set: config, vars: { role: configsvr } }
  left: { count: 3, image: mongodb-4.2, script: mongod.sh, port: 27017, replica_set: left, vars: { role: shardsvr } }
  right: { count: 3, image: mongodb-4.2, script: mongod.sh, port: 27017, replica_set: right, vars: { role: shardsvr } }
  router:
    image: mongodb-4.2
    command: [mongos, --configdb=config/config:27017, --bind_ip_all]
  workload:
    image: mongodb-4.2-client
    command: [python3, /scripts/cluster.py, form]
test_composer: [lists]
probes:
  roles: [python3, /scripts/cluster.py, roles]
  role_names: [primary, secondary]
  recovered: [python3, /scripts/cluster.py, ready]
  fatal_lines: [Fatal assertion, Invariant failure, "Got signal:"]
