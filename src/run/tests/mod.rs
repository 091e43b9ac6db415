//! Whole runs on the fake backend, with time paused.

mod evidence;
mod verdicts;

use std::time::Duration;

use super::{Interruption, Limits, Runner, Script};
use crate::backend::fake::{Behaviour, Fake, FakeCluster, Reply};
use crate::base::catalog::Catalog;
use crate::base::progress::Silent;
use crate::base::verdict::Verdict;
use crate::base::yaml::Document;
use crate::load::{self, Source};
use crate::plan::{Plan, PlanOptions, TEST_FOLDER};
use crate::record::Results;
use crate::schedule::{FaultKind, GeneratorOptions, Schedule};

const COMPOSE: &str = "
x-topo: {probes: {service: client, roles: [roles], role_names: [leader, follower], recovered: [recovered]}}
services:
  a: {image: db, restart: always}
  b: {image: db, restart: always}
  job: {image: job, labels: {topo.faults: 'false'}}
  client: {image: client, restart: always, labels: {topo.faults: 'false'}}
";
const SMOKE: Script = Script::Smoke { templates: &[] };
const SETUP_COMPLETE: &str = r#"{"antithesis_setup": {"status": "complete"}}"#;
const HISTORY: &str = r#"{"process":"topo","type":"info","f":"declare","value":{"version":1,"model":"cas-register"}}
{"process":0,"type":"invoke","f":"write","value":1}
{"process":0,"type":"ok","f":"write","value":1}
{"process":0,"type":"invoke","f":"read","value":null}
{"process":0,"type":"ok","f":"read","value":1}
"#;

fn always(condition: bool) -> String {
    format!(r#"{{"antithesis_assert":{{"assert_type":"always","message":"m","hit":true,"condition":{condition}}}}}"#)
}

fn healthy(cluster: &FakeCluster, program: &str) -> Reply {
    match program {
        "roles" => Reply(1, "a leader\nb follower\n", 0),
        "recovered" => Reply(0, "", 0),
        _ => {
            cluster.write_message("client", &always(true));
            Reply(1, "", 0)
        }
    }
}

/// A healthy system of two nodes, a job and a client, until a test changes it.
struct System {
    folder: tempfile::TempDir,
    plan: Plan,
    files: Vec<(&'static str, String, &'static str)>,
    on_start: fn(&FakeCluster),
    on_exec: Behaviour,
    recovery: Duration,
    clearing_up: Duration,
    ignores_faults: bool,
}

impl System {
    fn new(commands: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("compose.yml"), COMPOSE).unwrap();
        let source = Source::File("compose.yml".into());
        Self {
            plan: load::plan(&source, &PlanOptions::default(), &Catalog::new(folder.path())).unwrap(),
            folder,
            files: commands.iter().map(|name| ("client", format!("/{TEST_FOLDER}/{name}"), "")).collect(),
            on_start: |cluster| cluster.write_message("client", SETUP_COMPLETE),
            on_exec: healthy,
            recovery: Duration::ZERO,
            clearing_up: Duration::ZERO,
            ignores_faults: false,
        }
    }

    fn driven() -> Self {
        Self::new(&["t/parallel_driver_a"])
    }

    fn with_file(mut self, node: &'static str, path: &str, text: &'static str) -> Self {
        self.files.push((node, path.into(), text));
        self
    }

    fn run(&self, script: &Script) -> Results {
        let Self { on_start, on_exec, recovery, clearing_up, ignores_faults, ref plan, .. } = *self;
        let minute = Duration::from_secs(60);
        let runner = Runner {
            backend: Fake {
                plan,
                files: self.files.clone(),
                on_start,
                on_exec,
                on_act: |_, _, _| (),
                recovery,
                clearing_up,
                ignores_faults,
            },
            plan,
            images: &[],
            limits: Limits { setup: minute, command: 10 * minute, recovery: minute },
            catalog: &Catalog::new(self.folder.path()),
            progress: &Silent,
            interruption: Interruption::default(),
            keeping: Default::default(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(runner.run(script)).unwrap().results
    }

    fn test(&self, seed: u64, kinds: &[FaultKind]) -> Results {
        let duration = Duration::from_secs(40);
        let options =
            &GeneratorOptions { seed, duration, kinds: kinds.into(), parallel: 1, ..GeneratorOptions::default() };
        self.run(&Script::Random { options, templates: &[], are_kinds_chosen: true, allows_unreached: false })
    }

    fn replay(&self, steps: &str) -> Results {
        let document = Document::parse("s.yml".to_owned(), format!("version: 1\nsteps: [{steps}]")).unwrap();
        self.run(&Script::Given(&Schedule::from_document(document).unwrap().0, None))
    }
}

/// `reason` is part of a doubt, of a failure's detail, or else of a warning or a note.
#[track_caller]
fn assert_verdict(results: &Results, verdict: Verdict, reason: &str) {
    let said = match verdict {
        Verdict::Invalid => results.failures().map(|failed| format!("{failed:?}")).collect(),
        Verdict::Unknown => results.doubts.join("; "),
        Verdict::Valid => [&results.warnings[..], &results.notes].concat().join("; "),
    };
    let all = serde_json::json!([results.properties, results.doubts, results.warnings, results.notes]);
    assert!(results.verdict == verdict && said.contains(reason), "{}: {all:#}", results.verdict);
}
