description: One replica set of three members
mongodb:
  version: 8.0.23
  members: 3
  mongod:
    set_parameters: { enableTestCommands: true }
network:
  subnet: 10.20.20.0/24
  fault_free_from: 10.20.20.130
test_composer: [basic_js_commands]
