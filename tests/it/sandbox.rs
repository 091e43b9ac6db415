//! A run touches nothing but its own sandbox.

use std::process::Stdio;

use crate::support::{Folder, wait_until};

const IDLE: &str = "image: shell, command: [sleep, infinity]";

#[test]
fn whatever_reaches_the_host_is_refused_with_its_key_and_the_way_to_allow_it() {
    let folder = Folder::with_compose("reach", "");
    let client = folder.read("reach-compose.yml");
    for (key, value) in [
        ("network_mode", "host"),
        ("network_mode", "'container:someone-elses'"),
        ("pid", "host"),
        ("ipc", "host"),
        ("uts", "host"),
        ("cgroup", "host"),
        ("privileged", "true"),
        ("devices", "[/dev/fuse]"),
        ("device_cgroup_rules", "['b *:* rwm']"),
        ("deploy", "{resources: {reservations: {devices: [{capabilities: [gpu]}]}}}"),
        ("cap_add", "[NET_ADMIN, sys_time]"),
        ("security_opt", "['systempaths=unconfined']"),
        ("post_start", "[{command: id, privileged: true}]"),
        ("use_api_socket", "true"),
        ("volumes_from", "['container:someone-elses']"),
        ("volumes", "['/var/run/docker.sock:/s:ro']"),
        ("volumes", "['/run:/s:ro']"),
        ("volumes", "['/dev:/host']"),
        ("volumes", "['/tmp/../srv:/s']"),
        ("volumes", "[{type: bind, source: ../up, target: /s}]"),
    ] {
        folder.write("reach-compose.yml", format!("{client}  db: {{{IDLE}, {key}: {value}}}"));
        let ran = folder.run("topo smoke reach-compose.yml --lint-ignore outside-mount,unknown-dependency");
        ran.exits(2).says("reach-compose.yml:4:").says(&format!("--allow-host {key}:db"));
    }
    assert!(!folder.has("runs"));
}

#[test]
fn a_variable_in_a_topology_cannot_name_a_folder_of_the_host() {
    let folder = Folder::with_small_topology("vague", 32);
    folder.append(
        "topologies/vague/topology.yml",
        &format!("  db: {{{IDLE}, compose: {{volumes: ['${{HOME}}:/h']}}}}\n"),
    );
    folder.run("topo test vague").exits(2).says("db mounts ${HOME}").says("services.db.compose.volumes");
}

#[test]
fn storage_of_the_host_gets_a_stand_in_that_disk_faults_hit_in_its_place() {
    let folder = Folder::with_compose("stand-in", "");
    let real = folder.path.join("real");
    folder.write("real/table", "precious");
    let command = "[bash, -c, 'echo run >>/bound/table; echo run >>/scratch/table; exec sleep infinity']";
    let db = format!(
        "  db: {{image: shell, command: {command}, volumes: ['bound:/bound', '{}:/scratch']}}\n",
        real.display()
    );
    let volumes =
        format!("volumes: {{bound: {{driver_opts: {{type: none, o: bind, device: '{}'}}}}}}\n", real.display());
    folder.append("stand-in-compose.yml", &(db + &volumes));
    let steps = "version: 1
steps:
  - run: {service: db, exec: [cat, /bound/table], output: run}
  - inject: {fault: wipe, target: db, live: true}
  - run: {service: db, exec: [ls, /bound/table], exit_code: 2}";
    folder.write("s.yml", steps).run("topo replay s.yml --topology stand-in-compose.yml").exits(0).says("in place of");
    assert_eq!(folder.read("real/table"), "precious");
}

#[test]
fn an_allowed_mount_is_real_and_no_disk_fault_reaches_it() {
    let folder = Folder::with_compose("allowed", "");
    let real = tempfile::tempdir_in(std::env::home_dir().unwrap()).unwrap();
    folder.append("allowed-compose.yml", &format!("  db: {{{IDLE}, volumes: ['{}:/data']}}", real.path().display()));
    let steps = "version: 1
steps:
  - run: {service: db, exec: [touch, /data/table]}
  - inject: {fault: wipe, target: db, path: /data}";
    folder.write("s.yml", steps).write("topo.yml", "allow_host: ['volumes:db']\nlint_ignore: [outside-mount]");
    folder.run("topo replay s.yml --topology allowed-compose.yml").exits(2).says("in this run's own volumes");
    assert!(real.path().join("table").exists());
}

#[test]
fn keys_that_stay_inside_a_container_need_no_allowance_and_lead_nowhere() {
    let folder = Folder::with_compose(
        "inside",
        &format!(
            "  db: {{{IDLE}, container_name: main, ports: ['127.0.0.1:1:1'], cap_add: [NET_ADMIN], privileged: false, tmpfs: [/t], \
             network_mode: bridge, sysctls: [net.core.somaxconn=512], volumes: ['/etc/passwd:/p:ro', '/dev/urandom:/dev/random']}}\n  \
             side: {{{IDLE}, network_mode: 'container:main'}}"
        ),
    );
    let network = "{driver: macvlan, driver_opts: {parent: absent0}, ipam: {config: [{subnet: 10.21.37.0/24}]}}";
    folder.append("inside-compose.yml", &format!("networks: {{default: {network}}}\n"));
    let steps = "version: 1
steps:
  - run: {service: db, exec: [bash, -c, 'grep root /p && : >>/p'], exit_code: 1, output: Read-only}
  - wait: 3s";
    folder.write("s.yml", steps).write("topo.yml", "lint_ignore: [outside-mount]");
    let mut run = folder.command("topo replay s.yml --topology inside-compose.yml >log 2>&1").spawn().unwrap();
    wait_until("it is up", || folder.has("log") && folder.read("log").contains("Testing"));
    let inspect = "docker network inspect -f '{{.Driver}} {{.Internal}}' $(docker network ls -qf name=topo-inside)";
    assert_eq!(folder.ok(inspect), "bridge true\n");
    assert!(!folder.ok("ip -4 address").contains(" 10.21.37."), "the host has an address on the run's network");
    assert!(run.wait().unwrap().success(), "{}", folder.read("log"));
}

#[test]
fn a_hangup_removes_everything_unless_nohup_asked_to_outlive_it() {
    let folder = Folder::with_compose("hangup", "");
    folder.write_script("tests/parallel_driver_idle", "#!/bin/bash\nsleep 3");
    for (start, code) in [("env --default-signal=HUP", 3), ("nohup", 0)] {
        let line = format!(": >log; echo $$ >pid; exec {start} topo smoke hangup-compose.yml 2>log");
        let mut run = folder.command(&line).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the command runs", || folder.has("log") && folder.read("log").contains("running"));
        folder.ok("kill -HUP $(cat pid)");
        assert_eq!(run.wait().unwrap().code(), Some(code));
        assert_eq!(folder.ok("rm log") + &folder.leftovers("hangup"), "");
    }
}
