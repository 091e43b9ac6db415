description: Three nodes whose new leader writes back without showing its lease
services:
  n: { count: 3, image: planted, port: 7000, command: [python3, /servers/handover.py, planted] }
  vault: { image: planted, port: 7000, command: [python3, /servers/handover.py, vault, planted], faults: false }
  workload: { image: planted }
test_composer: [elements]
probes:
  roles: [python3, /servers/handover.py, roles]
  role_names: [leader, follower]
