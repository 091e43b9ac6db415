//! Records that are created once by id, however often that is asked, and always read the same.

use super::{Checker, Finding, State, Table, Witness, moment_of};
use crate::base::error::Result;
use crate::check::history::{Datum, Operation, Outcome};

/// `create-accounts` and `lookup-accounts` share the ids of `accounts`.
type Id<'a> = (&'a str, &'a Datum);

#[derive(Default)]
struct Record<'a> {
    mentions: usize,
    creator: Option<&'a Operation>,
    first_read: Option<(&'a Operation, &'a Datum)>,
}

fn is_create(operation: &Operation) -> bool {
    operation.f.starts_with("create")
}

pub fn check(checker: &Checker, finding: &mut Finding) -> Result<()> {
    let mut records: Table<Id, Record> = Table::default();
    for operation in checker.history.operations.iter().filter(|operation| operation.is_ok()) {
        for (position, (id, content)) in records_of(checker, operation)?.into_iter().enumerate() {
            let (record, name) = (records.entry(id).or_default(), || id.1.brief());
            record.mentions += 1;
            if !is_create(operation) {
                let (first, known) = *record.first_read.get_or_insert((operation, content));
                if !is_same(checker, known, content) {
                    let both = || {
                        format!("#{} read {} as {known}, and #{} as {content}.", first.index, name(), operation.index)
                    };
                    finding.report("two-contents", || Witness::new(both(), [first, operation]));
                }
            } else if was_created(checker, operation, position)?
                && let Some(earlier) = record.creator.replace(operation)
            {
                let both = || format!("#{} and #{} both created {}.", earlier.index, operation.index, name());
                finding.report("created-twice", || Witness::new(both(), [earlier, operation]));
            }
        }
    }
    for ((_, id), Record { creator, first_read, .. }) in &records {
        if let Some((create, (read, content))) = creator.zip(*first_read)
            && !create.key.is_nil()
            && !could_become(&create.input, content)
        {
            let both = || {
                format!("#{} created {id} as {}, and #{} read it as {content}.", create.index, create.input, read.index)
            };
            finding.report("two-contents", || Witness::new(both(), [create, read]));
        }
    }
    if records.values().all(|record| record.mentions < 2) {
        finding.doubt("no id came up twice, so there was nothing to compare");
    }

    finding.doubt_unless_exercised(true, checker.may_have_done(|f| f.starts_with("create")));

    finding.count("ids", records.len());
    finding.count("timed_out_creates", 0);
    finding.count("timed_out_and_took_effect", 0);
    for create in
        checker.history.operations.iter().filter(|create| is_create(create) && create.outcome == Outcome::Info)
    {
        let mut took_effect = false;
        for (id, content) in records_of(checker, create)? {
            let is_its_own = |record: &&mut Record| {
                record.creator.is_none() && record.first_read.is_some_and(|(_, read)| could_become(content, read))
            };
            // Of several attempts, only one can have been the one.
            took_effect |=
                records.get_mut(&id).filter(is_its_own).map(|record| record.creator = Some(create)).is_some();
        }
        finding.count("timed_out_creates", 1);
        finding.count("timed_out_and_took_effect", took_effect.into());
    }
    Ok(())
}

pub fn state_after(checker: &Checker, last: &Operation) -> Result<State> {
    let mut state = State::new();
    let is_done = |create: &&Operation| is_create(create) && create.is_ok() && create.completed <= moment_of(last);
    for create in checker.history.operations.iter().filter(is_done) {
        for (position, ((kind, id), content)) in records_of(checker, create)?.into_iter().enumerate() {
            state.extend(
                was_created(checker, create, position)?
                    .then(|| (format!("{kind} {id}").trim().into(), content.clone())),
            );
        }
    }
    Ok(state)
}

/// What a create carries, or what a read returned.
fn records_of<'a>(checker: &Checker, operation: &'a Operation) -> Result<Vec<(Id<'a>, &'a Datum)>> {
    let kind = operation.f.rsplit_once(['-', '_']).map_or("", |(_, kind)| kind.trim_end_matches('s'));
    let value = if is_create(operation) { &operation.input } else { &operation.output };
    if !operation.key.is_nil() {
        return Ok(Vec::from_iter(
            (is_create(operation) || !value.is_nil()).then_some(((kind, &operation.key), value)),
        ));
    }
    let record = |content: &'a Datum| match content.get("id") {
        Datum::Nil => {
            Err(checker.history.error(operation, "expected a `key`, or a value of maps that each have an `id`"))
        }
        id => Ok(((kind, id), content)),
    };
    value.list().unwrap_or(std::slice::from_ref(value)).iter().filter(|content| !content.is_nil()).map(record).collect()
}

/// A create may answer for each record with a boolean, a word such as `ok` or `exists`, or the record.
fn was_created(checker: &Checker, create: &Operation, position: usize) -> Result<bool> {
    let answer = create.output.list().map_or(Some(&create.output), |answers| answers.get(position));
    match answer.filter(|_| create.output != create.input).unwrap_or(&Datum::Nil) {
        Datum::Nil => Ok(true),
        Datum::Bool(was_created) => Ok(*was_created),
        Datum::Text(word) => Ok(["ok", "created"].contains(&word.as_str())),
        record if !record.get("id").is_nil() => Ok(true),
        other => Err(checker
            .history
            .error(create, format_args!("the answer {} does not say whether it created anything", other.brief()))),
    }
}

fn is_same(checker: &Checker, a: &Datum, b: &Datum) -> bool {
    let is_fixed =
        |(name, _): &&(Datum, Datum)| !checker.options.mutable.iter().any(|field| name.text() == Some(field));
    match (a, b) {
        (Datum::Map(a), Datum::Map(b)) => a.iter().filter(is_fixed).eq(b.iter().filter(is_fixed)),
        _ => a == b,
    }
}

/// A server may fill in or adjust a record's fields, so only other values can be compared.
fn could_become(sent: &Datum, read: &Datum) -> bool {
    matches!(sent, Datum::Map(_)) || sent == read
}
