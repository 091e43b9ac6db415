description: Three TigerBeetle replicas, from a binary or an image of yours
services:
  replica:
    count: 3
    image: tigerbeetle-server
    script: replica_init.sh
    # Smaller caches and batches, and no need for direct I/O. Each replica still takes 1.8 GB.
    args: [--development, --cache-grid=256MiB]
    healthcheck: [grep, -q, listening on, /var/log/replica/tigerbeetle.log]
    compose:
      # Docker's default profile forbids io_uring, and TigerBeetle locks its memory.
      security_opt: ["seccomp:unconfined"]
      cap_add: [IPC_LOCK]
      volumes: ["./data/workload:/reports"]
  workload:
    image: tigerbeetle-client
    command: [python3, /scripts/ledger.py, setup]
    compose:
      # The client uses io_uring too.
      security_opt: ["seccomp:unconfined"]
test_composer: [transfer, idempotence, indefinite]

probes:
  roles: [bash, -c, cat /data/*.role]
  role_names: [primary, backup]
  recovered: [python3, /scripts/ledger.py, ping]

faults:
  # The server is static, so its clock cannot be moved, and it rightly refuses a file that was cut.
  avoid: [clock, truncate, wipe]
  path: /data/replica.tigerbeetle
  zones:
    superblock: { from: 0, to: 98304, chunk: 24576, avoid: [restore] }
    wal_headers: { from: 98304, to: 360448, chunk: 4096, avoid: [helix] }
    wal_prepares: { from: 360448, to: 1074102272, chunk: 1048576, avoid: [helix] }
    client_replies: { from: 1074102272, to: 1141211136, chunk: 1048576 }
    grid: { from: 1141374976, chunk: 5242880 }
  # Any other panic fails the run, even on a damaged replica.
  tolerated_lines: [data file inode size was truncated]
