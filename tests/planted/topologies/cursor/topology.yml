description: A stream whose cursor skips a backlog that could not be resent
services:
  source: { image: planted, port: 7000, command: [python3, /servers/cursor.py, planted] }
  sink: { image: planted, port: 7000, command: [python3, /servers/cursor.py, planted] }
  workload: { image: planted }
test_composer: [elements]
