# Three etcd nodes and a client, written by hand. docs/compose.md walks through it.
x-node: &node
  image: etcd
  init: true
  command: [etcd]
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    interval: 2s
    retries: 60

x-cluster: &cluster
  ETCD_DATA_DIR: /data
  ETCD_INITIAL_CLUSTER: etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
  ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_SNAPSHOT_COUNT: ${SNAPSHOT_COUNT:-100}

# For `topo test`: who leads, and whether the cluster has recovered.
x-topo:
  probes:
    service: client
    roles: [/usr/local/bin/roles.sh]
    role_names: [leader, follower]
    recovered: [etcdctl, endpoint, health]

services:
  etcd1:
    <<: *node
    container_name: etcd1
    hostname: etcd1
    environment:
      <<: *cluster
      ETCD_NAME: etcd1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd1:2380
    volumes: [etcd1:/data]

  etcd2:
    <<: *node
    container_name: etcd2
    hostname: etcd2
    environment:
      <<: *cluster
      ETCD_NAME: etcd2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd2:2380
    volumes: [etcd2:/data]

  etcd3:
    <<: *node
    container_name: etcd3
    hostname: etcd3
    environment:
      <<: *cluster
      ETCD_NAME: etcd3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd3:2380
    volumes: [etcd3:/data]

  client:
    image: etcd-client
    container_name: client
    hostname: client
    init: true
    command: [/usr/local/bin/client.sh]
    environment:
      ETCDCTL_ENDPOINTS: etcd1:2379,etcd2:2379,etcd3:2379
    labels:
      topo.faults: "false"
    depends_on:
      etcd1: { condition: service_healthy }
      etcd2: { condition: service_healthy }
      etcd3: { condition: service_healthy }

volumes:
  etcd1:
  etcd2:
  etcd3:
