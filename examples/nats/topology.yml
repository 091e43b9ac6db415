description: Three NATS JetStream servers, which acknowledge a message before they sync it
services:
  nats: { count: 3, image: nats, script: nats.sh, port: 4222 }
  workload: { image: nats-client }
test_composer: [messages]
