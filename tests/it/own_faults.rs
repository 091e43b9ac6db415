//! What a topology or a schedule can add to faults: commands of its own, triggers, and clients on either side.

use crate::support::lab::Lab;

const CUSTOM: &str = r#"
faults:
  custom:
    mark: {inject: [bash, -c, 'echo $TOPO_TARGET >/data/mark'], heal: [rm, /data/mark], target: chief}
    retire: {inject: [bash, -c, '(sleep 2; kill -9 -1) &>/dev/null &'], stops: true}
    decline: {service: workload, inject: [bash, -c, 'echo not today; exit 1']}
    stick: {inject: ['true'], heal: [bash, -c, 'echo stuck; exit 1'], timeout: 2s}
test_composer: [watchful]
"#;

fn with_custom_faults(name: &str, subnet: u8) -> Lab {
    let lab = Lab::new(name, subnet, 2);
    lab.0.write_script("test_composer/watchful/parallel_driver_idle", "#!/bin/bash\nsleep 0.5\n");
    lab.0.append(&format!("topologies/{name}/topology.yml"), CUSTOM);
    lab
}

#[test]
fn a_custom_fault_is_injected_and_healed_even_across_a_kill() {
    let steps = "
        wait: {log: serving, count: 3}
        inject: {id: marked, fault: mark, target: chief}
        run: {service: n2, exec: [cat, /data/mark], output: n2}
        inject: {id: down, fault: kill, target: marked}
        heal: marked
        heal: down
        run: {service: n2, exec: [cat, /data/mark], exit_code: 1}
        inject: {fault: retire, target: n1}
        heal: all
        n1: history => started started";
    let lab = with_custom_faults("owned", 54);
    lab.replay(steps).exits(0);
    assert_eq!(lab.results()["timelines"][0]["faults"][0]["family"], "custom");
}

#[test]
fn a_custom_fault_that_fails_or_cannot_be_healed_is_never_valid() {
    let lab = with_custom_faults("balky", 55);
    let ran = lab.0.run("topo test balky --faults mark,decline --duration 3s --fault-interval 300ms --recovery-time 200ms --runs 2 --seed 1");
    ran.exits(3).says("no decline took effect").says("exited with code 1: not today").says("0 of 2 runs were valid");
    lab.replay("inject: {fault: stick, target: n1}").exits(3).says("stick on n1 could not be healed").says("stuck");
}

#[test]
fn a_mistake_in_any_of_them_is_named_before_the_start() {
    let lab = with_custom_faults("mistaken", 56);
    for (fault, complaint) in [
        ("marc, target: n1", "steps.0.inject.fault: there is no fault `marc`"),
        ("kill, target: trigger", "`trigger` needs a `when`"),
        ("kill, target: others", "`others` needs a `when`"),
        ("kill, target: n1, when: {role: boss}", "`boss` is not one of"),
        ("kill, target: n1, when: {log: a, service: n9}", "there is no service `n9`"),
        ("kill, target: n1, when: {log: a, role: chief}", "set one of"),
        ("partition, target: n1, inside: n2", "n2 gets faults"),
        ("partition, target: all, shape: ring, outside: spared", "only `split` and `one_way`"),
    ] {
        lab.replay(&format!("inject: {{fault: {fault}}}")).exits(2).says("steps.yml:3").says(complaint);
    }
    lab.0.run("topo test mistaken --faults marc").exits(2).says("did you mean `mark`");
    let path = "topologies/mistaken/topology.yml";
    let topology = lab.0.read(path);
    for (from, to, complaint) in [
        ("retire:", "kill:", "already names a built-in"),
        ("target: chief", "target: boss", "faults.custom.mark.target"),
        ("service: workload", "service: client", "there is no service `client`"),
    ] {
        lab.0.write(path, topology.replace(from, to)).run("topo plan mistaken").exits(2).says(complaint);
    }
    assert!(!lab.0.has("runs"));
}

#[test]
fn a_fault_fires_on_a_line_a_role_or_an_assertion_and_on_nothing_older() {
    let lab = Lab::new("cued", 57, 2);
    let probe = "while sleep 0.05; do echo n2 $(cat /tmp/role || echo member); done 2>/dev/null";
    let path = "topologies/cued/topology.yml";
    lab.0.write(path, lab.0.read(path).replace("echo n2 chief; echo n1 member", probe));
    let assert = r#"from assertions import *; Assertion("Sometimes", "now").check(True)"#;
    let steps = format!(
        "wait: {{log: serving, count: 3}}
         inject: {{fault: kill, target: n1}}
         heal: all
         inject: {{fault: pause, target: trigger, when: {{log: serving, count: 2, timeout: 2s}}, optional: true}}
         run: {{service: n2, exec: [bash, -c, 'echo a cue >>/var/log/n/x.log']}}
         inject: {{fault: partition, target: trigger, when: {{log: a cue}}}}
         n1: reach n2 => []
         heal: all
         run: {{exec: [bash, -c, 'echo chief >/tmp/role']}}
         inject: {{fault: pause, target: trigger, when: {{role: chief}}}}
         run: {{exec: [env, PYTHONPATH=/scripts, python3, -c, '{assert}']}}
         inject: {{fault: pause, target: n1, when: {{assertion: now, service: workload}}}}
         workload: reach n1 n2 spared => [spared]"
    );
    lab.replay(&steps)
        .exits(0)
        .says("pause was skipped: no service that gets faults logged `serving`")
        .says("n2 became chief");
}

#[test]
fn a_client_can_be_on_either_side_of_a_partition() {
    let steps = "
        wait: {log: serving, count: 3}
        inject: {fault: partition, target: n1, inside: spared, outside: workload}
        spared: reach n1 n2 => [n1]
        workload: reach n1 n2 spared => [n2]
        heal: all
        workload: reach n1 n2 spared => [n1, n2, spared]";
    Lab::new("sides", 58, 2).replay(steps).exits(0);
}
