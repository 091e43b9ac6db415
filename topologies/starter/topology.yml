description: The smallest complete setup, with etcd standing in for your system
services:
  # Replace the port. node1, node2 and node3 are healthy once it is open.
  node: { count: 3, image: starter-server, script: node.sh, port: 2379 }
  # It runs the tests, which begin once this command has ended.
  workload:
    image: starter-client
    command: [python3, &client /opt/antithesis/test/v1/starter/helper_client.py, ready]
test_composer: [starter]
probes:
  roles: [python3, *client, roles]
  role_names: [leader, follower] # Replace these. Faults favour the first.
  recovered: [python3, *client, ready]
