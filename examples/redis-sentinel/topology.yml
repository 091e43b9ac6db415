description: Three Redis servers with Sentinel, which lose writes in a failover
services:
  redis: { count: 3, image: redis, script: redis.sh, port: 26379 }
  workload:
    image: redis-client
    command: [python3, /scripts/probes.py, ready]
test_composer: [sets]
probes:
  roles: [python3, /scripts/probes.py, roles]
  role_names: [master, slave]
  recovered: [python3, /scripts/probes.py, ready]
