version: 1
topology: tigerbeetle
environment: { DRIVE_SECONDS: 4 }
steps:
  - run: { command: transfer/first_create_accounts.sh }
  - start: transfer/parallel_driver_transact.sh
  - start: transfer/parallel_driver_transact.sh
  - start: transfer/parallel_driver_transact.sh
  - wait: 2500ms
  - inject: { fault: kill, target: all }
  - wait: 6s
  - heal: all
  - run: { exec: [python3, /scripts/ledger.py, setup] }
  - run: { command: transfer/parallel_driver_transact.sh }
  - finish: wait
  - run: { command: transfer/eventually_final_reads.sh }
