//! TigerBeetle, against an executable model of its ledger. The method is Jepsen's.

mod ledger;
mod order;
mod queries;
mod records;
mod request;
mod table;

use ledger::{Ledger, OK};
use order::{Order, Turn};
pub use queries::{ModelStep, debits, state_after, steps};
use request::{Reply, Request, RequestKind, untyped};
use rustc_hash::FxHashMap;

use super::{Checker, Finding, Witness};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation};

const MOST_IDS_NAMED: usize = 200;

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let order = Order::of(checker.history, finding)?;
    finding.doubt_unless_exercised(true, checker.may_have_done(|f| f.starts_with("create")));
    check_nothing_is_lost(&order, finding);
    check_real_time(&order, finding);

    let mut ledger = Ledger::default();
    for step in &order.steps {
        if let Some(resource) = checker.budget.exhausted(0) {
            finding.doubt(format!("the {resource} budget ran out"));
            break;
        }
        let expected = take(step, &order, &mut ledger);
        let Some(reply) = step.reply.as_ref().filter(|reply| **reply != expected) else {
            finding.count("replayed", 1);
            continue;
        };
        // After one difference the model's state means nothing.
        if order.is_complete_at(step) {
            let (kind, difference) = difference(&step.request, &expected, reply);
            finding.report(kind, || {
                Witness::new(format!("in #{}, {difference}.", step.operation.index), [step.operation])
            });
        } else {
            finding.doubt(format!(
                "#{} differs from the model, which a write of unknown fate may explain",
                step.operation.index
            ));
        }
        break;
    }
    Ok(())
}

/// What the model answers.
fn take(step: &Turn, order: &Order, ledger: &mut Ledger) -> Reply {
    let results = step.request.creates().into_iter().flatten().zip(step.reply.iter().flat_map(Reply::results));
    let burnt = results.filter(|(id, result)| *result == "id_already_failed" && order.perhaps_burnt.contains(id));
    ledger.burnt.extend(burnt.map(|(id, _)| id));
    step.request.execute(ledger, step.timestamp)
}

/// The kind of anomaly, and the first place where two replies differ.
fn difference(request: &Request, expected: &Reply, actual: &Reply) -> (&'static str, String) {
    let [expected, actual] = [expected, actual].map(|reply| untyped(reply).list().unwrap_or_default().to_vec());
    let at = expected.iter().zip(&actual).take_while(|(a, b)| a == b).count();
    let [wanted, got] = [&expected, &actual].map(|items| items.get(at).unwrap_or(&Datum::Nil));
    if let Some(ids) = request.creates() {
        let id = ids.get(at).map_or("an event that was not sent".into(), ToString::to_string);
        return ("wrong-result", format!("creating {id} gave {got}, and the model gives {wanted}"));
    }
    if wanted.get("id") != got.get("id") {
        return ("wrong-records", format!("record {} of the reply is {got}, and the model's is {wanted}", at + 1));
    }
    let names = wanted.entries().iter().chain(got.entries()).filter_map(|(name, _)| name.text());
    let name = names.into_iter().find(|name| wanted.get(name) != got.get(name)).unwrap_or_default();
    let field = |record: &Datum| Some(record.get(name).clone()).filter(|value| !value.is_nil()).unwrap_or(0.into());
    let kind =
        if name.starts_with("debits_") || name.starts_with("credits_") { "wrong-balance" } else { "wrong-records" };
    (kind, format!("{name} of {} is {}, and the model's is {}", got.get("id"), field(got), field(wanted)))
}

/// This needs no model, so it names every loss, where the replay stops at the first.
fn check_nothing_is_lost(order: &Order, finding: &mut Finding) {
    for (kind, plural) in [(RequestKind::Transfer, "transfers"), (RequestKind::Account, "accounts")] {
        let answered = || {
            order
                .steps
                .iter()
                .filter(|step| step.request.kind() == kind)
                .filter_map(|step| Some((step, step.reply.as_ref()?)))
        };
        let mut creators = FxHashMap::default();
        for (step, reply) in answered() {
            let results = step.request.creates().into_iter().flatten().zip(reply.results());
            creators.extend(results.filter(|(_, result)| *result == OK).map(|(id, _)| (id, step.operation)));
        }
        let mut lost = std::collections::BTreeMap::new();
        for (step, reply) in answered() {
            let Request::LookUp(_, ids) = &step.request else { continue };
            let found: FxHashMap<_, _> = reply.records().into_iter().collect();
            for id in ids.iter().filter(|id| !found.contains_key(id)) {
                let creator = creators.get(id).filter(|creator| creator.precedes(step.operation));
                lost.extend(creator.map(|creator| (*id, [*creator, step.operation])));
            }
        }
        let Some((_, first)) = lost.first_key_value() else { continue };
        let names: Vec<String> = lost.keys().take(MOST_IDS_NAMED).map(ToString::to_string).collect();
        let (count, more) = (lost.len(), if lost.len() > MOST_IDS_NAMED { " and more" } else { "" });
        let explanation =
            format!("{count} acknowledged {plural} are missing from later lookups: {}{more}.", names.join(", "));
        finding.report(&format!("lost-{plural}"), || Witness::new(explanation, *first));
    }
}

fn check_real_time(order: &Order, finding: &mut Finding) {
    let mut latest_begun: Option<&Operation> = None;
    for (number, Turn { operation, timestamp, .. }) in order.steps.iter().enumerate() {
        if let Some(twin) = order.steps[..number].last().filter(|earlier| earlier.timestamp == *timestamp) {
            let both =
                || format!("#{} and #{} both have the timestamp {timestamp}.", twin.operation.index, operation.index);
            finding.report("same-timestamp", || Witness::new(both(), [twin.operation, operation]));
        } else if let Some(later) = latest_begun.filter(|later| operation.precedes(later)) {
            let both = || {
                format!("#{} completed before #{} began, yet has the later timestamp.", operation.index, later.index)
            };
            finding.report("real-time-order", || Witness::new(both(), [operation, later]));
        }
        latest_begun = latest_begun.filter(|later| later.invoked > operation.invoked).or(Some(operation));
    }
}
