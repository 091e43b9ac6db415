description: Nodes that echo datagrams, to see what faults do to them
services:
  n: { count: 5, image: lab, command: [python3, /lab.py, serve] }
  spared: { image: lab, command: [python3, /lab.py, serve], faults: false }
  workload: { image: lab }
probes:
  roles: [bash, -c, "echo n2 chief; echo n1 member"]
  role_names: [chief, member]
