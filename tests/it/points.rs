//! Hook points and `expect` steps, on a program that is not in a JVM.

use crate::support::Folder;

#[test]
fn a_thread_is_held_passed_failed_released_and_crashed() {
    let folder = Folder::with_small_topology("held", 40);
    folder.append("topologies/held/topology.yml", "points: {turn: }\nprobes: {observe: [cat, /data/state]}\n");
    // It counts the turns that it is let through, up to three, and notes a failure.
    folder.write(
        "topologies/held/scripts/node.sh",
        r#"/scripts/setup_complete.sh
           until [ -e /data/go ]; do sleep 0.1; done
           turns=0 failed=false
           while sleep 0.1; do
             echo "{\"turns\": $turns, \"failed\": $failed}" >/data/new; mv /data/new /data/state
             if "$TOPO_HOOK" turn/a; then turns=$((turns < 3 ? turns + 1 : 3)); else failed=true; fi
           done"#,
    );
    let at = "{point: turn/a, service: held-node1}";
    let expect = |state: &str| format!("expect: {{name: it, timeout: 3s, state: {{held-node1: {state}}}}}");
    let steps = [
        format!("hold: {at}"),
        "run: {service: held-node1, exec: [touch, /data/go]}".into(),
        format!("wait: {at}"),
        expect("{turns: 0}"),
        format!("pass: {at}"),
        expect("{turns: 1, failed: false}"),
        format!("fail: {at}"),
        expect("{turns: 1, failed: true}"),
        format!("release: {at}"),
        expect("{turns: 3}"),
        format!("crash: {at}"),
        expect("{up: false}"),
        expect("{up: true}"),
    ];
    folder.write("s.yml", format!("version: 1\ntopology: held\nsteps:\n  - {}\n", steps.join("\n  - ")));
    let results =
        folder.run("topo replay s.yml --json").exits(1).says("held-node1 up: expected true, observed false").json();
    assert_eq!(results["conformed"], 5);
    folder.run("sed -i s/turn/tern/ s.yml; topo replay s.yml").exits(2).says("s.yml:4").says("did you mean `turn`");
}
