//! `topo check history`, `topo history`, and the histories that runs record.

use crate::support::lab::Lab;
use crate::support::{Folder, column, corpus, one_cluster_at_a_time, porcupine};

const STALE: &str = r#"{"index":0,"time":0,"process":0,"type":"invoke","f":"write","key":"<k>","value":1}
{"index":1,"time":1000000,"process":0,"type":"ok","f":"write","key":"<k>","value":1}
{"index":2,"time":2000000,"process":"nemesis","type":"info","f":"start-partition","value":null}
{"index":3,"time":3000000,"process":0,"type":"invoke","f":"cas","key":"<k>","value":[1,2]}
{"index":4,"time":4000000,"process":0,"type":"ok","f":"cas","key":"<k>","value":[1,2]}
{"index":5,"time":5000000,"process":1,"type":"invoke","f":"read","key":"<k>","value":null}
{"index":6,"time":6000000,"process":1,"type":"ok","f":"read","key":"<k>","value":1}
{"index":7,"time":7000000,"process":1,"type":"invoke","f":"write","key":"<k>","value":2}
"#;

/// Upstream calls these valid. In the first six nothing was written or nothing was read, and the last reads a value
/// that nobody wrote.
const OTHER_VERDICTS: [(&str, &str); 7] = [
    ("-rollback-9.", "unknown"),
    ("-rollback-10.", "unknown"),
    ("-rollback-11.", "unknown"),
    ("-rollback-.", "unknown"),
    ("/counter.", "unknown"),
    ("/bank-neg.", "unknown"),
    ("/rw-register.", "invalid"),
];

#[test]
fn the_corpus_gets_its_verdicts() {
    let Some(corpus) = corpus() else { return };
    let (folder, mut checked, mut wrong) = (Folder::new(), 0, Vec::new());
    for root in ["histories", "more/histories", "more/checker-tests"].map(|name| corpus.join(name)) {
        let table = std::fs::read_to_string(root.join("verdicts.tsv")).unwrap();
        let (header, rows) = table.split_once('\n').unwrap();
        for row in rows.lines() {
            let cell = |name| header.split('\t').zip(row.split('\t')).find(|(column, _)| *column == name).unwrap().1;
            let (file, model) = (cell("file"), cell("model").replace("long-fork", "rw-register"));
            if model == "multi-register" {
                continue;
            }
            let flag = |option: &str| match option.split_once('=') {
                Some(("consistency-models", level)) => Some(format!(" --consistency {level}")),
                Some((name @ ("init" | "nil-read" | "failed-cas"), value)) => Some(format!(" --{name} {value}")),
                _ => option.starts_with("--").then(|| format!(" {option}")),
            };
            let other = OTHER_VERDICTS.iter().find(|(name, _)| file.contains(name));
            let text = std::fs::read_to_string(root.join(file)).unwrap();
            folder.write("h", if file.ends_with(".log") { porcupine::to_edn(&text) } else { text });
            let flags: String = cell("options").split("; ").filter_map(flag).collect();
            let ran = folder.run(&format!("topo check history h --json --model {model}{flags}"));
            let kinds = column(&ran.json()["anomalies"], "kind");
            let unnamed = ["-", "long-fork", "strong-snapshot-isolation-cycle-exists"];
            let is_found = |kind: &str| unnamed.contains(&kind) || kinds.contains(&kind.replace("-item", ""));
            if ran.json()["verdict"] != other.map_or(cell("expected"), |(_, verdict)| verdict)
                || !cell("anomalies").split(',').all(is_found)
            {
                wrong.push(format!("{file}{flags}: {} {kinds:?} {}", ran.json()["verdict"], ran.json()["doubts"]));
            }
            checked += 1;
        }
    }
    assert!(wrong.is_empty() && checked > 300, "{checked} checked: {wrong:#?}");
}

#[test]
fn a_witness_is_given_in_words_and_drawn() {
    let folder = Folder::new();
    for saved in [
        STALE.to_owned(),
        format!("\u{feff}{}\r\n", STALE.replace('\n', "\r\n\r\n")),
        format!("[{}]", STALE.replace("}\n{", "},{")),
    ] {
        let ran = folder.write("h.jsonl", saved).run("topo check history h.jsonl --model cas-register --report r.html");
        ran.exits(1).says("no order of #5 and #3").says("The last to write 1 was #0").never_says("#7");
    }
    let page = folder.read("r.html");
    assert!(
        page.contains("read → 1") && page.contains("partition") && page.contains("Latency") && !page.contains("<k>")
    );
}

#[test]
fn bad_input_names_its_line_and_what_proves_nothing_is_unknown() {
    let folder = Folder::new();
    for (from, to, complaint) in [
        ("\"type\":\"ok\",\"f\":\"cas\"", "\"type\":\"done\",\"f\":\"cas\"", "h:5: `type` is done"),
        ("\"cas\"", "\"swap\"", "h:4: this model has no function \"swap\""),
        ("[1,2]", "7", "h:4: a cas's value is [from to]"),
        ("\"process\":1,\"type\":\"ok\"", "\"process\":9,\"type\":\"ok\"", "h:7: process 9 completes"),
        (":2}\n", ":", "h:8: the file ends in the middle"),
    ] {
        folder
            .write("h", STALE.replace(from, to))
            .run("topo check history h --model cas-register")
            .exits(2)
            .says(complaint);
    }
    folder
        .write("h", STALE.repeat(2))
        .run("topo check history h --model kv")
        .exits(2)
        .says("h:14: process 1 invokes again");
    folder.write("h", STALE).run("topo check history h").exits(2).says("--model");
    folder.run("topo check history h --model kv --total 3").exits(2).says("no use for --total");
    folder.run("topo check history h --model kv --memory-limit 0").exits(3).says("memory budget");
    folder.run("topo check history h --model kv --time-limit 0s").exits(3).says("time budget");
    folder.write("h", "").run("topo check history h --model set").exits(3).says("the history is empty");
}

#[test]
fn queries_find_an_id_its_reads_a_key_and_a_state() {
    let folder = Folder::new();
    folder.write("h", STALE);
    let indexes =
        |query: &str, outcome: &str| column(&folder.json(&format!("topo history h {query}"))[outcome], "index");
    assert_eq!([indexes("created 2", "ok"), indexes("created 2", "info")], [["3"], ["7"]]);
    assert_eq!(indexes("reads 1", "ok"), ["3", "5"]);
    assert_eq!(indexes("key '<k>'", "ok"), ["0", "3", "5"]);
    assert_eq!(folder.json("topo history h --model cas-register state 3")["state"]["value"], 2);
    folder.run("topo history h --model cas-register state 5").exits(1).says("no legal order gets past #5");
}

#[test]
fn a_run_records_kills_as_info_and_faults_as_events_and_checks_what_was_declared() {
    let lab = Lab::new("recorded", 15, 2);
    let prelude = "#!/usr/bin/env python3\nimport os, sys, time\nsys.path.append('/scripts')\nfrom history import History\n\
                   history = History('marks', model='set', final_reads=True)\n";
    for (command, body) in [
        (
            "parallel_driver_add",
            "with history.operation('add', history.unique()) as add:\n  os.mkdir(f'/data/{add.value}')",
        ),
        (
            "anytime_hang",
            "if not os.path.exists('/hung'): os.mkdir('/hung'); sys.exit()\nwith history.operation('add', -1):\n  time.sleep(999)",
        ),
        (
            "eventually_read",
            "with history.operation('read') as read:\n  read.value = [int(n) for n in os.listdir('/data')][int(os.environ['LOSE']):]\n\
             history.finish_final_reads()",
        ),
    ] {
        lab.0.write_script(&format!("test_composer/marks/{command}"), format!("{prelude}{body}\n"));
    }
    lab.0.run("topo test recorded --template marks --duration 5s --faults pause --env LOSE=1").exits(1).says("lost: #");
    assert_eq!(lab.properties("failed"), ["The history of marks fits its model"]);
    let history = lab.0.read("runs/recorded/latest/history.jsonl");
    assert!(
        history.contains(r#""type":"info","f":"add","value":-1,"error":"killed""#) && history.contains("start-pause"),
        "{history}"
    );
    lab.0.run("topo check history runs/recorded/latest").exits(1).says("lost: #");
    assert!(lab.0.read("runs/recorded/latest/report.html").contains("Operations begun each second"));
    lab.0.ok("sed '/LOSE/s/1/0/' runs/recorded/latest/schedule.yml >s.yml; topo replay s.yml");
}

#[test]
fn the_mongodb_templates_are_valid_with_safe_concerns() {
    let folder = Folder::new();
    folder.ok("topo build replica_set --test-composer register,set,bank,list_append");
    let templates = ["bank", "list_append", "register", "set"];
    let run = |command: &str| templates.map(|name| format!("  - run: {{command: {name}/{command}.sh}}\n")).concat();
    let (prepare, read) = (run("first_prepare"), run("eventually_final_reads"));
    let drive = format!("  - drive: {{commands: [{}], parallel: 6}}\n  - finish: wait\n", templates.join(", "));
    folder.write("s.yml", format!("version: 1\nenvironment: {{DRIVE_SECONDS: 3}}\nsteps:\n{prepare}{drive}{read}"));
    let _alone = one_cluster_at_a_time();
    let results = folder.json("topo replay s.yml");
    assert_eq!(column(&results["histories"], "name"), templates);
}
