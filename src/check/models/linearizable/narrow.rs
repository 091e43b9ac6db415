//! Spares the search most calls that may or may not have happened. Each such call can double its work.

use rustc_hash::FxHashMap;

use super::register::{Effect, Value};
use super::search::Call;
use crate::check::history::NEVER;

/// An optional write may as well not have happened, unless it can lead to a value that a certain call looks for.
pub fn drop_unobserved(calls: &mut Vec<Call>, values: usize) {
    if calls.iter().any(|call| matches!(call.effect, Effect::Differs(_) | Effect::Append(_))) {
        return;
    }
    let (mut leads_to, mut open) = (FxHashMap::<Value, Vec<Value>>::default(), Vec::new());
    for call in calls.iter() {
        match call.effect {
            Effect::Swap(from, to) if call.is_optional => leads_to.entry(to).or_default().push(from),
            effect => open.extend(effect.tested().filter(|_| !call.is_optional)),
        }
    }
    let mut wanted = vec![false; values];
    while let Some(value) = open.pop() {
        if !std::mem::replace(&mut wanted[value as usize], true) {
            open.extend(leads_to.remove(&value).unwrap_or_default());
        }
    }
    calls.retain(|call| !call.is_optional || call.effect.written().is_some_and(|value| wanted[value as usize]));
}

/// The only write of a value that was found has happened, and by the end of the call that found it.
pub fn with_deadlines(calls: &[Call], start: Value) -> Vec<Call> {
    let mut calls = calls.to_vec();
    if calls.iter().any(|call| matches!(call.effect, Effect::Append(_))) {
        return calls;
    }
    let timed_out = calls.iter().enumerate().filter(|(_, call)| call.completed == NEVER);
    let mut only_writers: FxHashMap<Value, usize> =
        timed_out.filter_map(|(number, call)| Some((call.effect.written()?, number))).collect();
    only_writers.remove(&start);
    for (number, value) in calls.iter().enumerate().filter_map(|(number, call)| Some((number, call.effect.written()?)))
    {
        if only_writers.get(&value).is_some_and(|writer| *writer != number) {
            only_writers.remove(&value);
        }
    }
    let is_finder =
        |call: &&Call| !call.is_optional && needed(call).is_some_and(|value| only_writers.contains_key(&value));
    let mut finders: Vec<Call> = calls.iter().filter(is_finder).copied().collect();
    finders.sort_unstable_by_key(|finder| finder.completed);
    for mut finder in finders {
        while let Some(writer) = needed(&finder).and_then(|value| only_writers.remove(&value))
            && calls[writer].invoked < finder.completed
        {
            finder = Call { completed: finder.completed, is_optional: false, ..calls[writer] };
            calls[writer] = finder;
        }
    }
    calls
}

/// The value without which it cannot happen.
pub fn needed(call: &Call) -> Option<Value> {
    if let Effect::Read(value) | Effect::Swap(value, _) = call.effect { Some(value) } else { None }
}
