description: A router that takes a moved range as verified if its donor does not answer
services:
  router: { image: planted, port: 7000, command: [python3, /servers/migration.py, planted] }
  shard: { count: 2, image: planted, port: 7000, command: [python3, /servers/migration.py, planted] }
  workload: { image: planted }
test_composer: [elements]
