description: Two shards of three, three config servers, one router
mongodb:
  version: 8.0.23
  shards: 2
  members: 3
  config_servers: 3
  routers: 1
  mongod:
    set_parameters: { enableTestCommands: true }
network:
  subnet: 10.20.20.0/24
  fault_free_from: 10.20.20.130
test_composer: [basic_js_commands]
