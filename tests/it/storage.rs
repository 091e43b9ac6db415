//! Power loss and disk stalls, and what is left of their disks.

use crate::support::lab::Lab;
use crate::support::podman::Podman;
use crate::support::{Folder, project_path, wait_until};

fn store(name: &str, subnet: u8, argument: &str) -> Lab {
    let lab = Lab::new(name, subnet, 1);
    let server = format!("n: {{image: lab, command: [python3, /store.py, {argument}], port: 7000}}");
    let rest = format!("test_composer: [store]\nnetwork: {{subnet: 10.22.{subnet}.0/24}}");
    lab.0.write(
        &format!("topologies/{name}/topology.yml"),
        format!("services:\n  {server}\n  workload: {{image: lab}}\n{rest}"),
    );
    lab
}

const BRIEFLY: &str = "--duration 5s --seed 1 --fault-interval 2s --env DRIVE_SECONDS=2";

#[test]
fn a_store_that_never_syncs_passes_under_kill_and_fails_under_power_loss() {
    let lab = store("careless", 50, "never");
    lab.0.run(&format!("topo test careless {BRIEFLY} --faults kill")).exits(0);
    lab.0.run(&format!("topo test careless {BRIEFLY} --faults power_loss")).exits(1).says("lost: ");
}

#[test]
fn a_store_that_syncs_passes_them_all_and_its_recovery_time_is_stored() {
    let lab = store("careful", 51, "sync");
    let line = "topo test careful --duration 6s --seed 1 --env DRIVE_SECONDS=2 --faults default,storage";
    let first = lab.0.ok(&format!("{line} --dry-run"));
    lab.0.run(line).exits(0).says("a recovery time of 10s, until one is measured");
    assert_eq!(lab.0.read("runs/careful/latest/schedule.yml"), first);
    assert!(["kill", "power_loss", "disk_stall"].iter().all(|kind| first.contains(kind)), "{first}");
    assert_ne!(lab.0.run(&format!("{line} --dry-run")).exits(0).says("as measured").stdout, first);
    assert_eq!(lab.0.ok(&format!("{line} --dry-run --recovery-time 10s")), first);
}

#[test]
fn a_stall_blocks_writes_and_a_power_loss_keeps_only_what_was_synced() {
    let shell = |node: &str, script: &str, output: &str| {
        format!("run: {{service: {node}, exec: [bash, -c, '{script}'], output: '{output}'}}")
    };
    let write = "echo kept >/data/a; sync /data/a /data; echo more >>/data/a; echo lost >/data/b";
    let show = "echo [$(cat /data/[abc])]";
    let steps = [
        shell("n1", write, ""),
        shell("n2", write, ""),
        "inject: {fault: kill, target: all}".into(),
        "inject: {fault: power_loss, target: n1}".into(),
        "heal: all".into(),
        shell("n1", show, "[kept]"),
        shell("n2", show, "[kept more lost]"),
        "inject: {id: stall, fault: disk_stall, target: all}".into(),
        shell("n1", "(echo late >/data/c) &>/dev/null & sleep 0.3", ""),
        shell("n2", "(echo late >/data/c) &>/dev/null & sleep 0.3; echo [$(cat /data/c)]", "[]"),
        "inject: {fault: power_loss, target: n1}".into(),
        "heal: all".into(),
        shell("n1", show, "[kept]"),
        shell("n2", show, "[kept more lost late]"),
        "inject: {fault: wipe, target: n1, path: /data/a}".into(),
        "inject: {fault: power_loss, target: n1}".into(),
        "inject: {id: stall, fault: disk_stall, target: n1}".into(),
        "start: n1".into(),
        shell("n1", show, "[]"),
    ];
    let (lab, podman) = (Lab::new("outage", 52, 2), Podman::start());
    lab.replay(&steps.join("\n")).exits(0);
    lab.0.run(&podman.named("topo replay steps.yml")).exits(0);
}

#[test]
fn nothing_is_left_of_a_stall_whatever_ends_the_run() {
    let folder = Lab::new("stalled", 53, 1).0;
    let steps = "[{inject: {fault: disk_stall, target: n1}}, {run: {service: n1, exec: [bash, -c, 'echo >/data/x']}}]";
    folder.write("s.yml", format!("version: 1\nsteps: [{{wait: {{log: serving, count: 2}}}}, {}", &steps[1..]));
    let kill_keeper =
        "docker kill $(docker ps -q -f label=topo.disks -f volume=$(docker volume ls -q | grep 'stalled.*disks'))";
    let loop_devices = || folder.ok("cat /sys/block/loop*/loop/backing_file | grep topo-stalled || true");
    for ending in [
        "kill -INT $(cat pid)".to_owned(),
        format!("{kill_keeper}; kill -KILL $(cat pid)"),
        "kill -KILL $(cat pid)".into(),
    ] {
        folder.ok("rm -rf runs");
        let mut run = folder.command("echo $$ >pid; exec topo replay s.yml >out 2>&1").spawn().unwrap();
        wait_until("it writes", || folder.run("grep -q command_started runs/*/latest/events.jsonl").code == Some(0));
        assert_ne!(loop_devices(), "");
        folder.ok(&format!("sleep 0.5; {ending}"));
        run.wait().unwrap();
        folder.ok("topo clean --keep-cache");
        wait_until("the loop device is free", || loop_devices().is_empty() && folder.leftovers("stalled").is_empty());
        assert_eq!(folder.ok("grep topo-stalled /proc/mounts || true"), "");
    }
}

#[test]
fn data_outside_a_volume_is_refused_or_unknown() {
    let folder = Folder::with_compose("bare", "  db: {image: shell, command: [sleep, infinity]}\n");
    folder.run("topo test bare-compose.yml --faults power_loss").exits(2).says("has a volume of its own");
    assert!(!folder.has("runs"));
    folder.write("bare-compose.yml", folder.read("bare-compose.yml").replace("  db: {", "  db: {volumes: [/unused], "));
    folder.write(
        "s.yml",
        "version: 1\nsteps: [{inject: {fault: disk_stall, target: db}}, {run: {service: db, exec: ['true']}}]",
    );
    folder.run("topo replay s.yml --topology bare-compose.yml").exits(3).says("no file is in a volume of its own");
}

/// The call itself is replaced, so that a broken check fails this test and not the machine.
#[test]
fn no_filesystem_but_the_runs_own_loop_device_is_ever_frozen_or_shut_down() {
    let program = r#"
import os, types
from pathlib import Path
import own_device as own
calls, device = [], os.makedev(7, 3)
own.fcntl = types.SimpleNamespace(ioctl=lambda *arguments: calls.append(arguments))
real = os.stat(".").st_dev
own.BLOCK_DEVICES = Path("sys")
def passes(seen, expected, backing):
    loop = Path(f"sys/{os.major(expected)}:{os.minor(expected)}/loop")
    loop.mkdir(parents=True, exist_ok=True)
    (loop / "backing_file").write_text(backing)
    own.os.fstat = lambda _: types.SimpleNamespace(st_dev=seen)
    try:
        own.control(Path("."), expected, "run", own.FREEZE)
    except own.ForeignDeviceError:
        return False
    return True
ours, disk = "/files/run.disk0", os.makedev(8, 1)
print(passes(real, device, ours), passes(disk, disk, ours), passes(device, device, "/files/other.disk0"))
print(len(calls), passes(device, device, ours), len(calls))
"#;
    let folder = Folder::new();
    let agent = project_path("base_images/fault-helper/agent");
    let said = folder.write("check.py", program).ok(&format!("PYTHONPATH='{}' python3 -B check.py", agent.display()));
    assert_eq!(said, "False False False\n0 True 1\n");
    let users =
        folder.ok(&format!("cd '{}'; grep -l '0xC004587\\|0x8004587D\\|ioctl(descriptor' *.py", agent.display()));
    assert_eq!(users, "own_device.py\n");
}
