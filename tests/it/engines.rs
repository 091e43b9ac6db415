//! What differs between engines, on the machine's Docker and on a fresh Podman.

use serde_json::Value;

use crate::support::podman::Podman;
use crate::support::{Folder, column, one_cluster_at_a_time, wait_until};

#[test]
fn the_main_job_works_on_a_podman_that_topo_finds_by_itself() {
    let (folder, podman) = (Folder::new(), Podman::start());
    folder.run(&podman.alone("topo doctor")).exits(0).says("Podman 5.").says("Podman's image store").says("every kind");
    folder.run(&podman.alone("topo build sharded_cluster")).exits(0).says("set DOCKER_HOST=");

    let _alone = one_cluster_at_a_time();
    folder.ok(&podman.named("cd build/sharded_cluster; docker compose up --detach --pull never"));
    let is_formed = podman.named("docker exec workload /bin/sh /scripts/setup_complete.sh --check");
    wait_until("the cluster is formed", || folder.run(&is_formed).code == Some(0));
    assert_eq!(folder.json(&podman.named("topo down --volumes"))["containers_removed"], 11);

    folder.run(&podman.alone("topo smoke replica_set")).exits(0).says("valid: 11 commands passed");
    folder.ok(&podman.alone("topo test replica_set --duration 30s --seed 1"));
    let results: Value = serde_json::from_str(&folder.read("runs/replica_set/latest/results.json")).unwrap();
    assert!(column(&results["timelines"][0]["faults"], "services").iter().filter(|hit| *hit != "[]").count() > 1);
}

/// Each fault is seen from inside, since an engine may accept a request and do nothing.
#[test]
fn every_default_fault_takes_effect_on_podman() {
    let podman = Podman::start();
    let lab = crate::support::lab::Lab::new("podded", 30, 2);
    lab.write_steps(
        "wait: {log: serving, count: 3}
         inject: {fault: partition, target: n1}
         n2: reach n1 spared => [spared]
         heal: all
         inject: {fault: loss, target: n1}
         n2: arriving n1 => some
         heal: all
         inject: {fault: pause, target: n1}
         workload: reach n1 n2 => [n2]
         heal: all
         inject: {fault: throttle, percent: 20, target: n1}
         n1: throttled => True
         heal: all
         n1: throttled => False
         inject: {fault: kill, target: n2}
         workload: reach n1 n2 => [n1]
         heal: all
         wait: {log: serving, count: 4}
         n1: reach n2 => [n2]",
    );
    lab.0.run(&podman.named("topo replay steps.yml")).exits(0);
    assert_eq!(lab.0.ok(&podman.named("docker ps -aq; docker volume ls -q")), "");
}

#[test]
fn services_start_in_order_whether_or_not_the_engine_runs_healthchecks() {
    let podman = Podman::start();
    let folder = Folder::with_compose(
        "ordered",
        r#"  db:
    image: shell
    command: [bash, -c, "sleep 1; touch '/s/db up'; exec sleep infinity"]
    healthcheck: {test: [CMD, test, -e, /s/db up], interval: 300ms, retries: 100}
    volumes: [state:/s]
  seed:
    image: shell
    command: [bash, -c, "test -e '/s/db up' && sleep 1 && touch /s/seeded"]
    depends_on: {db: {condition: service_healthy}}
    volumes: [state:/s]
  app:
    image: shell
    command: [bash, -c, "test -e /s/seeded && exec sleep infinity"]
    depends_on: {seed: {condition: service_completed_successfully}}
    network_mode: service:db
    volumes: [state:/s]
volumes: {state: }"#,
    );
    let healthy = folder.read("ordered-compose.yml");
    let sick = healthy
        .replace("[CMD, test, -e, /s/db up], interval: 300ms, retries: 100", "echo sick; false, interval: 300ms");
    let unchecked = healthy.replace("healthcheck: {", "healthcheck: {disable: true}\n    x-unused: {");
    for engine in [String::new(), podman.named("")] {
        let smoke = |text: &str| {
            folder.write("ordered-compose.yml", text).run(&format!("{engine} topo smoke ordered-compose.yml"))
        };
        smoke(&healthy).exits(0);
        smoke(&sick).exits(1).says("db is unhealthy: sick");
        smoke(&unchecked).exits(1).says("seed waits for db to be healthy, and db has no healthcheck");
    }
}

#[test]
fn a_throttle_lowers_a_limit_of_the_service_and_healing_puts_that_back() {
    let podman = Podman::start();
    let folder = Folder::with_compose(
        "limited",
        "  share: {image: shell, command: [sleep, infinity], cpus: 0.5}\n  \
           quota: {image: shell, command: [sleep, infinity], cpu_quota: 30000, cpu_period: 50000}",
    );
    let quota = |service: &str, microseconds: u32| {
        let read =
            "read q _ <<<$(cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us /sys/fs/cgroup/cpu.max 2>/dev/null); echo [$q]";
        format!("  - run: {{service: {service}, exec: [bash, -c, '{read}'], output: '[{microseconds}]'}}\n")
    };
    let steps = [
        "version: 1\nsteps:\n  - inject: {fault: throttle, percent: 10, target: all}\n",
        &quota("share", 10_000),
        &quota("quota", 5000),
        "  - heal: all\n",
        &quota("share", 50_000),
        &quota("quota", 30_000),
    ];
    folder.write("s.yml", steps.concat());
    for engine in [String::new(), podman.named("")] {
        folder.run(&format!("{engine} topo replay s.yml --topology limited-compose.yml")).exits(0);
    }
}

/// Podman makes up a registry digest for every image, as Docker's containerd store does.
#[test]
fn a_local_image_is_pushed_even_where_the_engine_gives_it_a_digest() {
    let (folder, podman) = (Folder::new(), Podman::start());
    folder.write("file", "x").write("compose.yml", "services: {a: {image: 'team/mine:1'}}");
    folder.ok(&podman.named("tar -c file | docker import - team/mine:1"));
    assert_eq!(folder.json(&podman.named("topo build ."))["images"][0]["name"], "mine");
    folder.write("compose.yml", "services: {a: {image: 'team/mine:1', labels: {topo.push: 'false'}}}");
    assert_eq!(folder.json(&podman.named("topo build ."))["images"].as_array().unwrap().len(), 1);
}

#[test]
fn a_clock_fault_on_a_static_program_is_refused_before_any_step() {
    let folder = Folder::with_compose("static", "  db: {image: shell, command: /b/idle, volumes: ['./bin:/b:ro']}");
    folder
        .write("idle.c", "#include <unistd.h>\nint main(void) { return pause(); }")
        .ok("cc -static idle.c -o bin/idle");
    folder.write("s.yml", "version: 1\nsteps:\n  - wait: 10m\n  - inject: {fault: clock, target: one}\n");
    folder
        .run("topo replay s.yml --topology static-compose.yml")
        .exits(2)
        .says("s.yml:4")
        .says("db: idle keeps its own clock");
}

#[test]
fn a_fault_that_the_kernel_refuses_is_named_before_any_cluster_starts() {
    let folder = Folder::with_compose("refused", "  db: {image: shell, command: [sleep, infinity], volumes: [/data]}");
    // A helper that is refused, as on a kernel without nftables or loop devices.
    let helper = crate::support::project_path("base_images/fault-helper");
    folder.ok(&format!("cp -r '{}' base_images", helper.display()));
    folder.ok("cd base_images/fault-helper/agent; sed -i 's/hook input/hook absent/' network.py");
    folder.ok("cd base_images/fault-helper/agent; sed -i 's/makedev(10, 237)/makedev(4095, 0)/' storage.py");
    folder.run("topo doctor").exits(0).says("cannot inject partition or loss (").never_says("delay");
    let ran = folder.run("topo test refused-compose.yml");
    ran.exits(2).says("cannot inject partition or loss").says("unknown chain hook");
    let ran = folder.run("topo test refused-compose.yml --faults power_loss");
    ran.exits(2).says("cannot inject power_loss: cannot make a disk on a loop device");
    assert!(!folder.has("runs"));
}

#[test]
fn mongod_gets_its_open_files_where_the_engine_starts_it_with_few() {
    let folder = Folder::new();
    folder.write("t.yml", "mongodb: {members: 1}").ok("topo build t.yml --config-only --no-load");
    folder.write_script("bin/mongod", "#!/bin/bash\nulimit -Sn").write_script("bin/touch", "#!/bin/bash\n");
    let limit =
        folder.ok("ulimit -Sn 1024; ulimit -Hn 4096; PATH=$PWD/bin:$PATH bash build/t/scripts/database1_init.sh");
    assert_eq!(limit, "4096\n");
}
