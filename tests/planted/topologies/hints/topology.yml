description: A replica that acknowledges hinted writes before it has stored them
services:
  front: { image: planted, port: 7000, command: [python3, /servers/hints.py, planted] }
  replica: { image: planted, port: 7000, command: [python3, /servers/hints.py, planted] }
  workload: { image: planted }
test_composer: [elements]
