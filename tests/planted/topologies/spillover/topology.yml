description: A log whose late clean-up of one failover deletes the rows of the next
services:
  node: { image: planted, port: 7000, command: [python3, /servers/spillover.py, planted] }
  spare: { image: planted, port: 7000, command: [python3, /servers/spillover.py, planted] }
  workload: { image: planted }
test_composer: [elements]
