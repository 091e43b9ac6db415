description: Followers that finish a snapshot from a peer, whose expired export reads as empty
services:
  leader: { image: planted, port: 7000, command: [python3, /servers/catchup.py, planted] }
  follower:
    count: 2
    image: planted
    port: 7000
    command: [python3, /servers/catchup.py, planted]
    compose: { restart: on-failure } # so that recovery need not wait out a panic
  workload: { image: planted }
test_composer: [elements]
