debian: [bash, nats-server]
