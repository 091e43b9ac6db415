//! The `expect` step: compares what services show of themselves with what a model says.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep};

use super::{POLL_INTERVAL, Timeline};
use crate::backend::{Cluster, Status};
use crate::base::error::{Error, Result};
use crate::base::json::entries;
use crate::record::{Divergence, Event, logs};
use crate::schedule::Expect;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// A state that the system is only passing through does not count.
const LOOKS_THAT_MUST_AGREE: usize = 2;

impl<C: Cluster> Timeline<'_, C> {
    /// Returns whether the system is as expected.
    pub(super) async fn expect(&self, expect: &Expect) -> Result<bool> {
        let deadline = Instant::now() + expect.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0);
        let (mut agreements, mut looks) = (0, 0);
        while agreements < LOOKS_THAT_MUST_AGREE {
            let is_last = Instant::now() >= deadline && looks >= 3;
            let seen = try_join_all(expect.state.keys().map(|service| self.observe(service))).await?;
            let observed = Value::Object(expect.state.keys().cloned().zip(seen).collect());
            let differences = differences(expect, &observed);
            if is_last && !differences.is_empty() {
                return self.diverge(expect, observed, &differences).map(|()| false);
            }
            (agreements, looks) = (if differences.is_empty() { agreements + 1 } else { 0 }, looks + 1);
            sleep(POLL_INTERVAL).await;
        }
        self.say(format_args!("as expected after {}", expect.name));
        self.emit(Event::StateMatched);
        Ok(true)
    }

    async fn observe(&self, service: &str) -> Result<Value> {
        let service = self.node_for(service)?;
        let is_up = self.cluster.status(service).await? != Status::Stopped;
        let mut state = Map::from_iter([("up".to_owned(), is_up.into())]);
        if let Some(probe) = self.run.plan.probes.observe().filter(|_| is_up) {
            let (_, output) = self.probe(service, probe, PROBE_TIMEOUT).await.unwrap_or_default();
            match serde_json::from_str::<Map<_, _>>(&output.stdout()) {
                Ok(shown) => state.extend(shown),
                Err(_) => {
                    drop(state.insert("error".into(), logs::last_words(&output.stdout(), &output.stderr()).into()))
                }
            }
        }
        Ok(state.into())
    }

    fn diverge(&self, expect: &Expect, observed: Value, differences: &[Difference]) -> Result<()> {
        let Some((service, ..)) = differences.iter().find(|(.., seen)| !seen.is_null()) else {
            let (service, name, ..) = differences[0];
            let error = observed[service]["error"].as_str().unwrap_or_default();
            return Err(Error::inconclusive(format!("the observe probe does not show {name} of {service}{error}")));
        };
        let line = |(service, name, wanted, seen): &Difference| {
            format!("\n{service} {name}: expected {wanted}, observed {seen}")
        };
        let detail = format!(
            "after {}, the system differs from the model{}",
            expect.name,
            differences.iter().map(line).collect::<String>()
        );
        let divergence = Divergence { after: expect.name.clone(), expected: serde_json::json!(expect.state), observed };
        self.emit(Event::StateDiffered { service: (*service).into(), detail, divergence });
        Ok(())
    }
}

/// A service, a variable, and what was expected and observed.
type Difference<'a> = (&'a str, &'a str, &'a Value, Value);

fn differences<'a>(expect: &'a Expect, observed: &Value) -> Vec<Difference<'a>> {
    let all = expect.state.iter().flat_map(|(service, state)| {
        entries(state)
            .map(move |(name, wanted)| (service.as_str(), name.as_str(), wanted, observed[service][name].clone()))
    });
    all.filter(|(_, _, wanted, seen)| *wanted != seen || seen.is_null()).collect()
}
