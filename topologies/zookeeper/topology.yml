description: Three ZooKeeper servers from Debian's packages, with hook points and a model
services:
  zk:
    count: 3
    image: zookeeper-server
    script: zk_init.sh
    port: 2181
  workload:
    image: zookeeper-client
    command: [python3, /scripts/zk.py, serving]
test_composer: [zookeeper_register]

probes:
  roles: [python3, /scripts/zk.py, roles]
  role_names: [leader, follower]
  recovered: [python3, /scripts/zk.py, serving]
  observe: [python3, /scripts/zk_observe.py]

x-follower: &follower_read
  class: org.apache.zookeeper.server.quorum.Learner
  method: readPacket
  at: EXIT
  failure: throw new java.io.IOException("dropped")
x-leader: &learner_handler
  class: org.apache.zookeeper.server.quorum.LearnerHandler
  method: run
  key: $0.sid
  failure: $0.shutdown(); return

points:
  election:
    class: org.apache.zookeeper.server.quorum.FastLeaderElection
    method: lookForLeader
    # Votes that arrived while it was held belong to elections that it had no part in.
    after: $0.recvqueue.clear()

  # A follower has read this packet, and has not acted on it.
  sync_message: { <<: *follower_read, if: ($1.getType() >= 13) && ($1.getType() <= 15) }
  proposal: { <<: *follower_read, if: $1.getType() == 2 }
  commit: { <<: *follower_read, if: $1.getType() == 4 }
  ping: { <<: *follower_read, if: $1.getType() == 5 }
  new_leader: { <<: *follower_read, if: $1.getType() == 10 }
  up_to_date: { <<: *follower_read, if: $1.getType() == 12 }
  # It has written the new epoch, and has not logged what the leader sent.
  epoch_written:
    class: org.apache.zookeeper.server.quorum.QuorumPeer
    method: setCurrentEpoch
    at: EXIT
    if: callerEquals("syncWithLeader")
    failure: throw new java.io.IOException("dropped")
  # Its logging thread has not written anything yet.
  logger_starts:
    class: org.apache.zookeeper.server.SyncRequestProcessor
    method: run
    if: $0.zks.getState().equals("follower")

  # A leader is about to do this for the follower whose number follows the slash, as in ack/2.
  sync_follower: { <<: *learner_handler, at: INVOKE syncFollower }
  new_leader_ack: { <<: *learner_handler, at: INVOKE waitForNewLeaderAck }
  # The acknowledgement of UPTODATE, whose counter is 0, means nothing.
  ack: { <<: *learner_handler, at: INVOKE processAck, if: ($qp.getZxid() % 4294967296L) != 0 }
  # It is about to wait for a quorum to finish synchronising.
  await_quorum:
    class: org.apache.zookeeper.server.quorum.Leader
    method: waitForNewLeaderAck
    if: callerEquals("lead")
    failure: throw new java.lang.InterruptedException("no quorum")
