description: Two-phase commit whose shards promise to abort before they sync
services:
  coordinator: { image: planted, port: 7000, command: [python3, /servers/twophase.py, planted] }
  shard:
    count: 2
    image: planted
    port: 7000
    command: [python3, /servers/twophase.py, planted]
    compose: { restart: on-failure } # so that the final reads need not wait out a panic
  workload: { image: planted }
test_composer: [elements]
