version: 1
topology: tigerbeetle
environment: { DRIVE_SECONDS: 1.5 }
steps:
  - run: { command: transfer/first_create_accounts.sh }
  - run: { command: transfer/parallel_driver_transact.sh }
  - inject: { fault: bit_flip, zone: wal_prepares, every: 3, target: replica1 }
  - heal: all
  - run: { exec: [python3, /scripts/ledger.py, setup] }
  - start: transfer/parallel_driver_transact.sh
  - start: transfer/parallel_driver_transact.sh
  - start: transfer/parallel_driver_transact.sh
  - wait: 500ms
  - inject: { fault: partition, shape: between, target: all }
  - wait: 6s
  - heal: all
  - run: { exec: [python3, /scripts/ledger.py, setup] }
  - run: { command: transfer/parallel_driver_transact.sh }
  - finish: wait
  - run: { command: transfer/eventually_final_reads.sh }
