description: A striped array that rebuilds a block from parity that a crash left stale
services:
  array: { image: planted, port: 7000, command: [python3, /servers/parity.py, planted] }
  member: { count: 2, image: planted, port: 7000, command: [python3, /servers/parity.py, planted] }
  workload: { image: planted }
test_composer: [elements]
