description: A chain whose head records a rejoined tail before that has every row
services:
  head: { image: planted, port: 7000, command: [python3, /servers/chain.py, planted] }
  tail: { image: planted, port: 7000, command: [python3, /servers/chain.py, planted] }
  workload: { image: planted }
test_composer: [elements]
