//! The `expect` step: compares what services show of themselves with what a model says.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep, timeout};

use super::{POLL_INTERVAL, Stage};
use crate::compose::entries;
use crate::engine::Output;
use crate::error::{Error, Result};
use crate::rehearsal::journal::{BuiltIn, Divergence};
use crate::rehearsal::logs;
use crate::rehearsal::schedule::Expect;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// A state that the system is only passing through does not count.
const LOOKS_THAT_MUST_AGREE: usize = 2;

impl Stage<'_> {
    /// A divergence is a `Failed` error.
    pub(super) async fn expect(&self, expect: &Expect) -> Result<()> {
        let deadline = Instant::now() + expect.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0);
        let (mut agreements, mut looks) = (0, 0);
        while agreements < LOOKS_THAT_MUST_AGREE {
            let is_last = Instant::now() >= deadline && looks >= 3;
            let seen = try_join_all(expect.state.keys().map(|service| self.observe(service))).await?;
            let observed = Value::Object(expect.state.keys().cloned().zip(seen).collect());
            let differences = differences(expect, &observed);
            if is_last && !differences.is_empty() {
                return Err(self.diverge(expect, observed, &differences));
            }
            (agreements, looks) = (if differences.is_empty() { agreements + 1 } else { 0 }, looks + 1);
            sleep(POLL_INTERVAL).await;
        }
        self.say(format_args!("as expected after {}", expect.name));
        self.judge(BuiltIn::Conforms, "", None);
        self.setting.journal.borrow_mut().conformed += 1;
        Ok(())
    }

    async fn observe(&self, service: &str) -> Result<Value> {
        let container = self.container(service)?;
        let is_up = self.engine().is_running(container).await?;
        let mut state = Map::from_iter([("up".to_owned(), is_up.into())]);
        if let Some(probe) = self.setting.plan.probes.observe().filter(|_| is_up) {
            let mut output = Output::default();
            let _ = timeout(PROBE_TIMEOUT, self.engine().exec(container, &probe, &[], &mut output)).await;
            match serde_json::from_str::<Map<_, _>>(&output.stdout()) {
                Ok(shown) => state.extend(shown),
                Err(_) => {
                    drop(state.insert("error".into(), logs::last_words(&output.stdout(), &output.stderr()).into()))
                }
            }
        }
        Ok(state.into())
    }

    fn diverge(&self, expect: &Expect, observed: Value, differences: &[Difference]) -> Error {
        let Some((service, ..)) = differences.iter().find(|(.., seen)| !seen.is_null()) else {
            let (service, name, ..) = differences[0];
            let error = observed[service]["error"].as_str().unwrap_or_default();
            return Error::inconclusive(format!("the observe probe does not show {name} of {service}{error}"));
        };
        let line = |(service, name, wanted, seen): &Difference| {
            format!("\n{service} {name}: expected {wanted}, observed {seen}")
        };
        let detail = format!(
            "after {}, the system differs from the model{}",
            expect.name,
            differences.iter().map(line).collect::<String>()
        );
        self.judge(BuiltIn::Conforms, service, Some(detail));
        let expected = serde_json::json!(expect.state);
        self.setting.journal.borrow_mut().divergence =
            Some(Divergence { after: expect.name.clone(), expected, observed });
        Error::failed("diverged")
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
