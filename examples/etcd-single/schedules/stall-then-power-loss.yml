# The stall holds a write back from the log, and the power loss keeps it from ever getting there.
# It comes three times, since a stall that catches the database's own commit first stops all answers.
version: 1
topology: etcd-single
steps:
  - drive: { commands: [keys] }
  - wait: 2s
  - inject: &stall { fault: disk_stall, target: etcd }
  - wait: 300ms
  - inject: &cut { fault: power_loss, target: etcd }
  - heal: all
  - wait: { log: ready to serve client requests, count: 2 }
  - wait: 1s
  - inject: *stall
  - wait: 300ms
  - inject: *cut
  - heal: all
  - wait: { log: ready to serve client requests, count: 3 }
  - wait: 1s
  - inject: *stall
  - wait: 300ms
  - inject: *cut
  - heal: all
  - finish: kill
  - run: { command: keys/eventually_final_reads.sh }
