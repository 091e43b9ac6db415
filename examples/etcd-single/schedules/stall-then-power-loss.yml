# The stall holds a write back from the log, and the power loss keeps it from ever getting there.
version: 1
topology: etcd-single
environment: { DRIVE_SECONDS: 5 }
steps:
  - drive: { commands: [keys] }
  - wait: 2s
  - inject: { fault: disk_stall, target: etcd }
  - wait: 500ms
  - inject: { fault: power_loss, target: etcd }
  - heal: all
  - finish: kill
  - run: { command: keys/eventually_final_reads.sh }
