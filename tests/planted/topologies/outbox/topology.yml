description: A relay that parks rows in memory if its store goes away during recovery
services:
  relay: { image: planted, port: 7000, command: [python3, /servers/outbox.py, planted] }
  store: { image: planted, port: 7000, command: [python3, /servers/outbox.py, store] }
  workload: { image: planted }
test_composer: [elements]
