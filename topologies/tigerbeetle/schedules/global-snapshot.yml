# Puts every replica back to an earlier copy of its file. No system survives that, so this is the
# control that shows the checker at work. Invalid: lost-transfers.
version: 1
environment: { DRIVE_SECONDS: 3 }
steps:
  - run: { command: transfer/first_create_accounts.sh }
  - run: { command: transfer/parallel_driver_transact.sh }
  - inject: { id: saved, fault: snapshot, target: all }
  - heal: saved
  - run: { exec: [python3, /scripts/ledger.py, setup] }
  - run: { command: transfer/parallel_driver_transact.sh }
  - inject: { id: restored, fault: restore, target: all }
  - heal: restored
  - run: { command: transfer/eventually_final_reads.sh }
