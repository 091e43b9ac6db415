//! Every container is a node: replicas, and services that share a namespace.

use serde_json::Value;

use crate::support::{Folder, Ran};

const IDLE: &str = "image: shell, init: true, command: sleep 900";

fn replay(folder: &Folder, name: &str, steps: &[String]) -> Ran {
    folder.write("steps.yml", format!("version: 1\nsteps:\n  - {}\n", steps.join("\n  - ")));
    folder.run(&format!("topo replay steps.yml --topology {name}-compose.yml"))
}

/// Nothing listens, so a node that is reached refuses, which bash says in two lines.
fn dial(from: &str, to: &str, is_reached: bool) -> String {
    let script = format!("timeout 2 bash -c \": </dev/tcp/{to}/7\" 2>&1 | grep -c refused; true");
    format!("run: {{service: {from}, exec: [bash, -c, '{script}'], output: '{}'}}", 2 * u8::from(is_reached))
}

fn results(folder: &Folder) -> Value {
    serde_json::from_str(&folder.ok("cat runs/*/latest/results.json")).unwrap()
}

fn hit(results: &Value) -> Vec<String> {
    let faults = results["timelines"][0]["faults"].as_array().unwrap();
    faults.iter().map(|fault| fault["services"].to_string().replace('"', "")).collect()
}

#[test]
fn each_replica_has_its_own_faults_and_logs() {
    let services = format!(
        "  db: {{image: shell, init: true, deploy: {{replicas: 3}}, command: bash -c 'echo I am $$HOSTNAME; sleep 900'}}\n  \
           app: {{{IDLE}, links: ['db:store'], depends_on: {{off: {{condition: service_started, required: false}}, none: {{condition: service_started}}}}}}\n  \
           off: {{{IDLE}, profiles: [extra]}}\n  none: {{{IDLE}, scale: 0}}\nname: shop"
    );
    let folder = Folder::with_compose("replicas", &services);
    let steps = [
        "inject: {id: p, fault: partition, target: db-2}".into(),
        dial("app", "db-2", false),
        dial("app", "shop-db-3", true),
        dial("db", "db-3", true),
        "heal: p".into(),
        dial("app", "db", true),
        dial("app", "store", true),
        "inject: {id: k, fault: kill, target: db}".into(),
        "heal: k".into(),
    ];
    replay(&folder, "replicas", &steps).exits(0);
    let results = results(&folder);
    assert_eq!(hit(&results), ["[db-2]", "[db-1,db-2,db-3]"]);
    assert_eq!(results["services"].to_string().replace('"', ""), "[client,db-1,db-2,db-3,app]");
    assert_eq!(
        folder.ok(
            "for n in 1 2 3; do grep -rho 'I am .*' runs/*/latest/logs/db-$n | uniq -c; done | sort -u | grep -c ' 2 I'"
        ),
        "3\n"
    );
    assert!(folder.read("build/shop/docker-compose.yml").contains("replicas: 3"));
}

#[test]
fn services_that_share_a_network_are_hit_together_and_get_it_back() {
    let services = format!(
        "  a: {{{IDLE}, container_name: node-a}}\n  b: {{{IDLE}}}\n  side: {{{IDLE}, network_mode: 'container:node-a'}}\n  \
           last: {{{IDLE}, network_mode: 'service:side', pid: 'service:a'}}\n  \
           job: {{image: shell, command: 'true', network_mode: 'service:a'}}"
    );
    let folder = Folder::with_compose("sidecars", &services);
    let steps = [
        "wait: 2s".into(),
        "inject: {id: p, fault: partition, target: side}".into(),
        dial("side", "b", false),
        dial("b", "node-a", false),
        dial("last", "client", true),
        "inject: {id: k, fault: kill, target: a}".into(),
        "start: a".into(),
        dial("last", "b", false),
        "heal: p".into(),
        dial("side", "b", true),
        "inject: {fault: restart, target: a}".into(),
        dial("last", "b", true),
    ];
    replay(&folder, "sidecars", &steps).exits(0);
    assert_eq!(hit(&results(&folder)), ["[side,a,last]", "[a,side,last]", "[a,side,last]"]);
}

#[test]
fn a_fault_that_would_reach_a_spared_service_is_refused_or_passed_over() {
    let spared = "labels: [topo.faults=false]";
    let services =
        format!("  a: {{{IDLE}}}\n  b: {{{IDLE}}}\n  watcher: {{{IDLE}, {spared}, network_mode: 'service:a'}}");
    let folder = Folder::with_compose("spared", &services);
    for fault in ["kill", "partition"] {
        replay(&folder, "spared", &[format!("inject: {{fault: {fault}, target: a}}")])
            .exits(2)
            .says("would also hit watcher");
    }
    let steps = ["inject: {fault: kill, target: all}".into(), dial("watcher", "a", true)];
    replay(&folder, "spared", &steps).exits(0);
    assert_eq!(hit(&results(&folder)), ["[b]"]);

    folder.run("topo test spared-compose.yml --duration 6s --seed 1").exits(0).says("no target for partition");
}
