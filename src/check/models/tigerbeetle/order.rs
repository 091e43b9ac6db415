//! Puts requests in the order that the server executed them. No search is needed, since each reply
//! has a timestamp, and a write that timed out takes its own from a record that was read later.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::OK;
use super::records::Id;
use super::request::{Reply, Request, RequestKind, Unreadable};
use crate::base::error::Result;
use crate::check::history::{History, Operation, Outcome};
use crate::check::models::Finding;

pub struct Turn<'a> {
    pub operation: &'a Operation,
    pub request: Request,
    /// `None` for a write that timed out.
    pub reply: Option<Reply>,
    pub timestamp: u64,
}

#[derive(Default)]
pub struct Order<'a> {
    pub steps: Vec<Turn<'a>>,
    /// Writes that the replay leaves out, each with the last timestamp by which it surely had not happened.
    left_out: Vec<(&'a Operation, u64)>,
    /// A request that timed out and made nothing may still have burnt these ids.
    pub perhaps_burnt: FxHashSet<Id>,
}

impl<'a> Order<'a> {
    pub fn of(history: &'a History, finding: &mut Finding) -> Result<Self> {
        let (mut order, mut timed_out) = (Self::default(), Vec::new());
        for operation in history.operations.iter().filter(|operation| operation.outcome != Outcome::Fail) {
            match Request::read(operation) {
                Err(Unreadable::Malformed(why)) => return Err(history.error(operation, why)),
                Err(Unreadable::NotCovered(what)) => {
                    finding.doubt(format!("the model does not cover {what}"));
                    order.left_out.extend(operation.f.starts_with("create").then_some((operation, 0)));
                }
                Ok((request, None)) => timed_out.extend(request.creates().map(|ids| (operation, request, ids))),
                Ok((request, reply)) => {
                    let timestamp =
                        operation.extra.get("timestamp").int().and_then(|timestamp| timestamp.try_into().ok());
                    let timestamp = timestamp
                        .ok_or_else(|| history.error(operation, "its completion needs the server's `timestamp`"))?;
                    order.steps.push(Turn { operation, request, reply, timestamp });
                }
            }
        }
        let answered = order.steps.len();
        finding.count("timed_out_writes", timed_out.len());
        order.settle(timed_out, finding);
        finding.count("timed_out_and_took_effect", order.steps.len() - answered);
        order.steps.sort_by_key(|step| step.timestamp);
        Ok(order)
    }

    /// Whether no write that the replay leaves out could have changed the reply to `step`.
    pub fn is_complete_at(&self, step: &Turn) -> bool {
        // A transfer never changes, so what a lookup finds was decided by the last create.
        let is_lookup = matches!(step.request, Request::LookUp(RequestKind::Transfer, _));
        let creates =
            self.steps.iter().filter(|other| other.timestamp < step.timestamp && other.request.creates().is_some());
        let decided = creates.map(|create| create.timestamp).max().filter(|_| is_lookup).unwrap_or(step.timestamp);
        self.left_out.iter().all(|(write, absent_until)| step.operation.precedes(write) || decided <= *absent_until)
    }

    fn settle(&mut self, timed_out: Vec<(&'a Operation, Request, Vec<Id>)>, finding: &mut Finding) {
        let (mut seen, mut looked_for, mut acknowledged) =
            (FxHashMap::default(), FxHashMap::default(), FxHashSet::default());
        for (step, reply) in self.steps.iter().filter_map(|step| Some((step, step.reply.as_ref()?))) {
            let kind = step.request.kind();
            seen.extend(reply.records().into_iter().map(|(id, timestamp)| ((kind, id), timestamp)));
            let results = step.request.creates().into_iter().flatten().zip(reply.results());
            acknowledged.extend(results.filter(|(_, result)| *result == OK).map(|(id, _)| (kind, id)));
            for id in if let Request::LookUp(_, ids) = &step.request { &ids[..] } else { &[] } {
                looked_for
                    .entry((kind, *id))
                    .and_modify(|last: &mut u64| *last = step.timestamp.max(*last))
                    .or_insert(step.timestamp);
            }
        }
        let mut senders: FxHashMap<(RequestKind, Id), usize> = FxHashMap::default();
        timed_out
            .iter()
            .flat_map(|(_, request, ids)| ids.iter().map(|id| (request.kind(), *id)))
            .for_each(|key| *senders.entry(key).or_default() += 1);

        for (operation, request, ids) in timed_out {
            let keys = || {
                ids.iter().map(|id| (request.kind(), *id)).enumerate().filter(|(_, key)| !acknowledged.contains(key))
            };
            let sightings: Vec<_> =
                keys().filter_map(|(position, key)| Some((position, key, *seen.get(&key)?))).collect();
            if let Some((position, _, created)) = sightings.iter().find(|(_, key, _)| senders[key] == 1) {
                let timestamp = created.saturating_add((ids.len() - position - 1) as u64);
                self.steps.push(Turn { operation, request, reply: None, timestamp });
                continue;
            }
            let absent_until = keys()
                .map(|(_, key)| looked_for.get(&key).copied().filter(|_| sightings.is_empty()).unwrap_or(0))
                .min();
            match (sightings.first(), absent_until) {
                (Some((_, (_, id), _)), _) => {
                    finding.doubt(format!("{id} was sent more than once without an answer, so its place is unknown"))
                }
                (None, Some(0)) => finding.doubt("the final reads did not finish"),
                _ => {}
            }
            self.left_out.extend(absent_until.map(|timestamp| (operation, timestamp)));
            self.perhaps_burnt.extend(ids.iter().filter(|_| request.kind() == RequestKind::Transfer));
        }
    }
}
