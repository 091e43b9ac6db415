# Written by topo. Edit the topology, not this file.
services:
  workload:
    container_name: workload
    hostname: workload
    image: shell:0080158361ef0a7b
    platform: linux/amd64
    init: true
    command: /bin/bash /scripts/workload_init.sh
    environment:
      NO_COLOR: "1"
    volumes:
      - ./scripts:/scripts
      - ./logs/workload:/var/log/workload
      - ./data/workload:/data
    healthcheck:
      test:
        - CMD
        - /bin/sh
        - /scripts/setup_complete.sh
        - "--check"
      interval: "2s"
      timeout: "10s"
      retries: 150
    networks:
      antithesis-net:
        ipv4_address: "10.21.99.130"
    labels:
      topo.bundle: "27b7d01cb4dfcc76"
networks:
  antithesis-net:
    driver: bridge
    ipam:
      config:
        - subnet: "10.21.99.0/24"
    labels:
      topo.bundle: network
