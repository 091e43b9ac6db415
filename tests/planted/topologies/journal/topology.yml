description: One node that empties its journal too early in recovery
services:
  node: { image: planted, port: 7000, command: [python3, /servers/journal.py, planted] }
  workload: { image: planted }
test_composer: [elements]
