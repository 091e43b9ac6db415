//! Hunts and shrinking on the fake backend, with time paused.

mod hunts;
mod shrinking;

use std::time::Duration;

use crate::backend::Action;
use crate::backend::fake::{Behaviour, Fake, FakeCluster, Reply};
use crate::base::catalog::Catalog;
use crate::base::progress::Silent;
use crate::load::{self, Source};
use crate::plan::{Plan, PlanOptions, TEST_FOLDER};
use crate::run::{Interruption, Limits, Runner};

const COMPOSE: &str = "
services:
  n1: {image: db, restart: always}
  n2: {image: db, restart: always}
  n3: {image: db, restart: always}
  client: {image: client, restart: always, labels: {topo.faults: 'false'}}
";
const REPLAYING: &str = "replaying 7 entries";

type Reaction = fn(&FakeCluster, &str, Action);

fn assert_in(cluster: &FakeCluster, kind: &str, name: &str, condition: bool) {
    let message = serde_json::json!({"antithesis_assert": {"assert_type": kind, "message": name, "hit": true, "condition": condition}});
    cluster.write_message("client", &message.to_string());
}

fn set_up(cluster: &FakeCluster) {
    cluster.write_message("client", r#"{"antithesis_setup": {"status": "complete"}}"#);
}

fn working(cluster: &FakeCluster, _: &str) -> Reply {
    assert_in(cluster, "sometimes", "a lease runs out", false);
    assert_in(cluster, "sometimes", "a write succeeds", true);
    Reply(5, "", 0)
}

/// A node that starts replays its log for 80 ms.
fn sound(cluster: &FakeCluster, node: &str, action: Action) {
    if action == Action::Start {
        for (milliseconds, line) in [(50, "starting"), (400, "listening on 10.0.0.1"), (700, REPLAYING), (780, "ready")]
        {
            cluster.print_after(milliseconds, node, line);
        }
    }
}

fn is_killed_in_replay(cluster: &FakeCluster, node: &str, action: Action) -> bool {
    action == Action::Kill && cluster.has_printed(node, REPLAYING, 70)
}

/// It takes two faults.
fn torn_by_a_second_kill(cluster: &FakeCluster, node: &str, action: Action) {
    sound(cluster, node, action);
    if is_killed_in_replay(cluster, node, action) {
        assert_in(cluster, "always", "nothing is torn", false);
    }
}

struct System {
    folder: tempfile::TempDir,
    catalog: Catalog,
    plan: Plan,
    on_start: fn(&FakeCluster),
    on_exec: Behaviour,
    on_act: Reaction,
    ignores_faults: bool,
    /// None means the default.
    faults: &'static [&'static str],
    interruption: Interruption,
}

impl System {
    fn new(on_act: Reaction) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("compose.yml"), COMPOSE).unwrap();
        let catalog = Catalog::new(folder.path());
        let plan = load::plan(&Source::File("compose.yml".into()), &PlanOptions::default(), &catalog).unwrap();
        Self {
            folder,
            catalog,
            plan,
            on_start: set_up,
            on_act,
            ignores_faults: false,
            faults: &[],
            on_exec: working,
            interruption: Interruption::default(),
        }
    }

    fn runner(&self) -> Runner<'_, Fake<'_>> {
        let backend = Fake {
            plan: &self.plan,
            files: ["a", "b"].map(|name| ("client", format!("/{TEST_FOLDER}/t/parallel_driver_{name}"), "")).into(),
            on_start: self.on_start,
            on_exec: self.on_exec,
            on_act: self.on_act,
            recovery: Duration::ZERO,
            clearing_up: Duration::ZERO,
            ignores_faults: self.ignores_faults,
        };
        let minute = Duration::from_secs(60);
        Runner {
            backend,
            plan: &self.plan,
            images: &[],
            limits: Limits { setup: minute, command: 10 * minute, recovery: minute },
            catalog: &self.catalog,
            progress: &Silent,
            interruption: self.interruption.clone(),
            keeping: Default::default(),
        }
    }
}

fn in_paused_time<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(Box::pin(work))
}
