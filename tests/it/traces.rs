//! `topo check trace`, on real logs as they are and as they are corrupted.

use serde_json::Value;

use crate::support::{Folder, column, corpus, one_cluster_at_a_time, project_path};

fn tlc() -> String {
    format!("--tlc '{}'", project_path(".tools/tla2tools.jar").display())
}

fn failures(folder: &Folder, arguments: &str) -> Vec<String> {
    let result: Value = folder.run(&format!("topo check trace --json {arguments}")).exits(1).json();
    column(&result["replica_sets"][0]["violations"], "failed")
}

#[test]
fn the_corpus_gets_its_results() {
    let Some(root) = corpus().map(|corpus| corpus.join("mongod-logs")) else { return };
    let folder = Folder::new();
    let runs = folder.ok(&format!("ls -d '{}'/*/*/", root.display()));
    assert!(runs.lines().count() > 10);
    for run in runs.lines() {
        let logs = format!("'{run}'n?.log.gz");
        if run.contains("wipe") {
            assert!(failures(&folder, &logs).contains(&"NeverRollbackCommitted".into()), "{run}");
        } else {
            folder.run(&format!("topo check trace {logs}")).exits(if run.contains("reconfig") { 3 } else { 0 });
        }
    }
}

#[test]
fn a_wipe_loses_committed_writes_and_tlc_agrees() {
    let folder = Folder::new();
    folder.ok("topo build replica_set");
    let alone = one_cluster_at_a_time();
    let ran = folder.run("topo replay topologies/replica_set/schedules/wipe-loses-commits.yml");
    drop(alone);
    ran.exits(1)
        .says("NeverRollbackCommitted is false, for database1")
        .says("database3/mongodb.log:")
        .says("before: follower");
    folder.run(&format!("topo check trace runs/replica_set/latest {}", tlc())).exits(1).says("TLC agrees: Invariant");
}

/// One run serves them all, since it takes half a minute.
#[test]
fn a_legal_rollback_is_valid_however_it_is_filed_and_not_once_it_is_corrupted() {
    let folder = Folder::new();
    folder.ok("topo build replica_set");
    let alone = one_cluster_at_a_time();
    let results = folder.json("topo replay topologies/replica_set/schedules/legal-rollback.yml");
    assert_eq!(results["traces"][0]["rollbacks"], 1);
    drop(alone);
    assert!(folder.read("runs/replica_set/latest/report.html").contains(">rollback<"));
    assert!(!folder.read("build/replica_set/scripts/database1_init.sh").contains("logComponentVerbosity"));
    folder
        .run(&format!("topo check trace runs/replica_set/latest --emit-tla tla {}", tlc()))
        .exits(0)
        .says("TLC agrees");
    assert!(folder.read("tla/RaftMongoTrace.tla").contains("<<\"RollbackOplog\""));

    // `old` led the first term and rolled back, `new` led the next, and `third` never led.
    let edited = |edit: &str| {
        folder.ok(&format!(
            r#"rm -rf l; mkdir l; cd l
               for log in ../runs/replica_set/latest/logs/database*/mongodb.log; do
                 if grep -q '"id":21607,' $log; then cp $log old.log
                 elif grep -q '"id":21450,' $log; then cp $log new.log
                 else cp $log third.log; fi
               done
               {edit}"#
        ));
        "l"
    };
    for edit in [
        "split -n l/4 -d old.log old.log.; rm old.log; gzip old.log.01",
        r#"sed -i 's/^/[j0 {n}] /; s/$/\r/' new.log; printf '{"t":{"$date":"20' >>third.log"#,
        r#"grep -m1 '"id":21826,' third.log | head -c 170 >cut; cat cut >>third.log"#,
        "for log in *.log; do sed 's/ReplicaSet/Other/' $log >other-$log; done",
    ] {
        folder.ok(&format!("topo check trace {}", edited(edit)));
    }
    for (edit, reason) in [
        ("rm third.log", "is missing"),
        (r#"sed -i '0,/"id":21110,/d' third.log"#, "does not begin with the first start"),
        (r#"sed -i '/"id":23980,.*dryRun: false, term: 2/,$d' third.log"#, "ends too early"),
        (r#"sed -i '/"s":"D/d' third.log"#, "logComponentVerbosity"),
        (r#"sed -i '/"id":21096,/d' *.log"#, "no line has the id 21096"),
        (r#"sed -i '900,$s/"$date":"20[0-9]*/"$date":"2001/' new.log"#, "clock"),
        (r#"sed -i '/"id":21096,/q' third.log old.log"#, "ends too early"),
        (r#"sed -i '0,/"id":21392,/!s/"votes":1/"votes":0/' third.log"#, "reconfiguration"),
    ] {
        folder.run(&format!("topo check trace {}", edited(edit))).exits(3).says(reason);
    }
    for (edit, failure) in [
        (r#"grep -h '"id":21450,' new.log >>third.log"#, "NoTwoPrimariesInSameTerm"),
        (
            r#"sed -i '/"id":21096,.*"t":1}}}/!{/"id":21096,/d}' third.log old.log"#,
            "IsMajority: a majority holds the entry",
        ),
        (
            r#"grep '"id":21826,.*t: [1-9]' new.log | sed -n 1p >first; cat first >>new.log"#,
            "the commit point moves forward",
        ),
    ] {
        let found = failures(&folder, &format!("{} {}", edited(edit), tlc()));
        assert!(found.contains(&failure.into()), "{edit}: {found:?}");
    }
    folder.write("notes.txt", "hello\n").run("topo check trace notes.txt").exits(2).says("notes.txt has no line");
}
