description: A primary that refuses a batch before it has rolled that back
services:
  primary: { image: planted, port: 7000, command: [python3, /servers/rollback.py, planted] }
  mirror: { image: planted, port: 7000, command: [python3, /servers/rollback.py, planted] }
  workload: { image: planted }
test_composer: [elements]
