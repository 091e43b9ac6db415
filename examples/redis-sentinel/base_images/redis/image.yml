debian: [bash, redis-server]
