version: 1
topology: replica_set
seed: 1
steps:
  - reset: lost_writes_w1
  - drive:
      commands:
        - lost_writes_w1/parallel_driver_write.sh
      parallel: 3
      seed: 3067199153
  - wait: "2s"
  - inject:
      id: f1
      fault: pause
      target: primary
      among: ReplicaSet
  - wait: "14s 300ms"
  - heal: f1
  - wait: "2s 400ms"
  - inject:
      id: f2
      fault: throttle
      target:
        - database3
      percent: 5
  - wait: "6s 700ms"
  - heal: f2
  - wait: "4s"
  - inject:
      id: f3
      fault: partition
      target: primary
      among: ReplicaSet
      shape: split
  - wait: "17s"
  - heal: f3
  - wait: "3s 200ms"
  - inject:
      id: f4
      fault: partition
      target:
        - database3
        - database1
        - database2
      shape: bridge
  - wait: "6s 300ms"
  - heal: f4
  - wait: "4s 600ms"
  - inject:
      id: f5
      fault: loss
      target:
        - database3
      percent: 50
  - wait: "4s 700ms"
  - wait: "2s 300ms"
  - inject:
      id: f6
      fault: kill
      target: primary
      among: ReplicaSet
  - wait: "3s 700ms"
  - heal: f5
  - heal: f6
  - wait: "2s 200ms"
  - inject:
      id: f7
      fault: loss
      target:
        - database2
      percent: 10
  - wait: "5s"
  - heal: f7
  - wait: "2s 900ms"
  - inject:
      id: f8
      fault: partition
      target:
        - database2
      shape: split
  - wait: "7s"
  - heal: f8
  - wait: "2s 300ms"
  - inject:
      id: f9
      fault: partition
      target:
        - database1
        - database3
        - database2
      shape: ring
  - wait: "6s 100ms"
  - heal: f9
  - wait: "4s 100ms"
  - inject:
      id: f10
      fault: pause
      target:
        - database3
        - database1
  - wait: "8s 200ms"
  - heal: f10
  - wait: "3s 500ms"
  - inject:
      id: f11
      fault: throttle
      target:
        - database1
      percent: 2
  - wait: "7s 500ms"
  - heal: all
  - finish: kill
  - run:
      command: lost_writes_w1/eventually_nothing_is_lost.sh
      service: workload
