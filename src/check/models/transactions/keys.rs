//! A history's steps, key by key: who wrote each value, and who can be known to have committed.

use rustc_hash::FxHashMap;

use super::graph::Node;
use super::groups::Groups;
use super::transaction;
use crate::base::error::{Error, Result};
use crate::check::history::steps::{self, Step, Steps, Symbol, Verb};
use crate::check::history::{Datum, History, Operation, Outcome};
use crate::check::models::options::Isolation;
use crate::check::models::{Finding, Witness};

/// A step, by its place in the history's, and the transaction that took it. Only answered reads are among them.
#[derive(Clone, Copy, Default)]
pub struct Touch {
    pub by: Node,
    step: u32,
}

pub struct Keys<'a> {
    history: &'a History,
    verb: Verb,
    isolation: Isolation,
    touches: Groups<Touch>,
    /// One that timed out counts as `Ok` if anyone saw what it wrote.
    fates: Vec<Outcome>,
}

pub struct Key<'a> {
    keys: &'a Keys<'a>,
    pub number: u32,
    pub steps: &'a Steps,
    pub writes: &'a FxHashMap<Symbol, Write>,
}

#[derive(Clone, Copy)]
pub struct Write {
    pub by: Node,
    /// What the same transaction wrote to this key just before, and just after.
    pub previous: Option<Symbol>,
    pub next: Option<Symbol>,
}

impl<'a> Keys<'a> {
    /// `verb` is how the model's transactions write.
    pub fn of(history: &'a History, verb: Verb, isolation: Isolation, finding: &mut Finding) -> Result<Self> {
        for transaction in &history.operations {
            let steps = history.steps_of(transaction);
            if transaction.steps.is_none() || steps.iter().any(|step| ![Verb::Read, verb].contains(&step.verb)) {
                return Err(malformed(history, transaction, verb));
            }
        }
        let touches = Groups::new(history.steps.keys.len(), |add| {
            for (transaction, by) in history.operations.iter().zip(0..) {
                for number in transaction.steps.clone().unwrap_or_default() {
                    let step = &history.steps.all[number as usize];
                    if step.verb == verb || transaction.is_ok() {
                        add(step.key, Touch { by, step: number });
                    }
                }
            }
        });
        let fates = history.operations.iter().map(|transaction| transaction.outcome).collect();
        let mut keys = Self { history, verb, isolation, touches, fates };
        let has_read = keys.touches.items.iter().any(|touch| keys.is_read(touch));
        finding.doubt_unless_exercised(
            has_read,
            (0..keys.touches.count() as u32).any(|key| keys.may_have_read_a_write(key)),
        );
        finding.count("keys", keys.touches.count());
        finding.count("timed_out_and_took_effect", keys.settle_timeouts());
        Ok(keys)
    }

    fn is_read(&self, touch: &Touch) -> bool {
        self.history.steps.all[touch.step as usize].verb == Verb::Read
    }

    fn may_have_read_a_write(&self, key: u32) -> bool {
        let (touches, operation) = (self.touches.get(key), |touch: &Touch| &self.history.operations[touch.by as usize]);
        let first_write = touches.iter().find(|touch| !self.is_read(touch) && operation(touch).is_possible());
        let (steps, mut reads) = (&self.history.steps, touches.iter().filter(|touch| self.is_read(touch)));
        let found_something = |read: &Touch| steps.list(&steps.all[read.step as usize]) != Some(&[]);
        first_write
            .is_some_and(|write| reads.any(|read| found_something(read) || !operation(read).precedes(operation(write))))
    }

    /// Returns how many turn out to have committed.
    fn settle_timeouts(&mut self) -> usize {
        let (steps, mut committed) = (&self.history.steps, 0);
        for key in 0..self.touches.count() as u32 {
            let touches = || self.touches.get(key).iter().map(|touch| (touch.by, &steps.all[touch.step as usize]));
            let in_doubt = touches().filter(|(by, _)| self.fates[*by as usize] == Outcome::Info);
            let mut in_doubt: FxHashMap<_, _> =
                in_doubt.filter_map(|(by, step)| Some((steps.whole(step)?, by))).collect();
            for (_, read) in touches().filter(|(_, step)| step.verb == Verb::Read) {
                if in_doubt.is_empty() {
                    break;
                }
                let whole = if self.verb == Verb::Write { steps.whole(read) } else { None };
                let seen =
                    if self.verb == Verb::Write { whole.as_slice() } else { steps.list(read).unwrap_or_default() };
                for writer in seen.iter().filter_map(|value| in_doubt.remove(value)) {
                    committed +=
                        usize::from(std::mem::replace(&mut self.fates[writer as usize], Outcome::Ok) != Outcome::Ok);
                }
            }
        }
        committed
    }

    pub fn each(&self, mut visit: impl FnMut(&Key) -> Result<()>) -> Result<()> {
        let mut writes = FxHashMap::default();
        for number in 0..self.touches.count() as u32 {
            // Clearing takes as long as the table is large, and one key may have made it huge.
            writes.clear();
            writes.shrink_to(self.touches.get(number).len().max(256));
            self.gather_writes(number, &mut writes)?;
            visit(&Key { keys: self, number, steps: &self.history.steps, writes: &writes })?;
        }
        Ok(())
    }

    fn gather_writes(&self, key: u32, writes: &mut FxHashMap<Symbol, Write>) -> Result<()> {
        let (steps, mut last) = (&self.history.steps, None);
        for Touch { by, step } in self.touches.get(key).iter().copied() {
            let step = &steps.all[step as usize];
            let Some(value) = (step.verb != Verb::Read).then(|| steps.whole(step)).flatten() else { continue };
            // A client may try a value again after a failure.
            match writes.get(&value).filter(|rival| self.fates[rival.by as usize] != Outcome::Fail) {
                Some(_) if self.fates[by as usize] == Outcome::Fail => continue,
                Some(rival) => {
                    let line = self.history.operations[rival.by as usize].line;
                    return Err(self.not_unique(key, by, value, &format!("line {line} also")));
                }
                None => {}
            }
            let previous = last.replace((by, value)).filter(|(writer, _)| *writer == by).map(|(_, value)| value);
            if let Some(earlier) = previous.and_then(|previous| writes.get_mut(&previous)) {
                earlier.next = Some(value);
            }
            writes.insert(value, Write { by, previous, next: None });
        }
        Ok(())
    }

    fn not_unique(&self, key: u32, by: Node, value: Symbol, who: &str) -> Error {
        let (history, does) = (self.history, if self.verb == Verb::Append { "appends" } else { "writes" });
        let (value, key) = (history.steps.datum(value).brief(), history.steps.keys[key as usize].brief());
        history
            .error(&history.operations[by as usize], format_args!("{who} {does} {value} to key {key}"))
            .help("each value must be unique within its key")
    }
}

fn malformed(history: &History, transaction: &Operation, verb: Verb) -> Error {
    let is_answered = transaction.is_ok() && !transaction.input.is_nil() && transaction.steps.is_none();
    let why = match verb {
        _ if is_answered && !steps::answers(&transaction.output, &transaction.input) => {
            "its completion has other steps"
        }
        Verb::Append => "a transaction's value is a list of [append key element] and [r key list]",
        _ => "a transaction's value is a list of [w key value] and [r key value]",
    };
    history.error(transaction, why)
}

impl Key<'_> {
    /// Each transaction's steps on this key.
    pub fn visits(&self) -> impl Iterator<Item = (Node, impl Iterator<Item = &Step> + Clone)> {
        let visits = self.keys.touches.get(self.number).chunk_by(|a, b| a.by == b.by);
        visits.map(|touches| (touches[0].by, touches.iter().map(|touch| &self.steps.all[touch.step as usize])))
    }

    pub fn fate(&self, node: Node) -> Outcome {
        self.keys.fates[node as usize]
    }

    /// Whether a transaction must read one state throughout, and write on top of that.
    pub fn is_isolated(&self) -> bool {
        self.keys.isolation != Isolation::ReadCommitted
    }

    fn operation(&self, node: Node) -> &Operation {
        &self.keys.history.operations[node as usize]
    }

    pub fn name(&self, node: Node) -> String {
        format!("#{}", self.operation(node).index)
    }

    pub fn show(&self, value: Symbol) -> String {
        self.steps.datum(value).brief()
    }

    pub fn malformed(&self, by: Node) -> Error {
        malformed(self.keys.history, self.operation(by), self.keys.verb)
    }

    pub fn writes_initial_value(&self, by: Node, value: Symbol) -> Error {
        self.keys.not_unique(self.number, by, value, "the register starts with what this writes, which")
    }

    /// `what` is what the first of those `involved` did.
    pub fn report(&self, finding: &mut Finding, kind: &str, involved: &[Node], what: impl FnOnce() -> String) {
        finding.report(kind, || {
            let shown: Vec<_> = involved.iter().map(|node| transaction(self.keys.history, *node)).collect();
            let key = self.steps.keys[self.number as usize].brief();
            Witness::new(format!("on key {key}, {} {}.", self.name(involved[0]), what()), &shown)
        });
    }

    /// The write that `reader` saw, unless nobody can have committed it.
    pub fn source(&self, reader: Node, value: Symbol, finding: &mut Finding) -> Option<&Write> {
        match self.writes.get(&value) {
            Some(write) if self.fate(write.by) != Outcome::Fail => return Some(write),
            Some(write) if !self.operation(reader).precedes(self.operation(write.by)) => {
                self.report(finding, "G1a", &[reader, write.by], || {
                    format!("read {}, which the failed {} wrote", self.show(value), self.name(write.by))
                });
            }
            _ => self.report_garbage(reader, &self.steps.datum(value), finding),
        }
        None
    }

    pub fn report_garbage(&self, reader: Node, value: &Datum, finding: &mut Finding) {
        self.report(finding, "garbage-read", &[reader], || format!("read {}, which nobody had written", value.brief()));
    }

    /// Reports a read that ends at `value`, if that was not its writer's last word.
    pub fn check_is_final(&self, reader: Node, value: Symbol, finding: &mut Finding) {
        if let Some(write) = self.writes.get(&value).filter(|write| write.next.is_some() && write.by != reader) {
            self.report(finding, "G1b", &[reader, write.by], || {
                format!("read up to {}, which was not the last that {} wrote", self.show(value), self.name(write.by))
            });
        }
    }

    pub fn report_future_read(&self, reader: Node, value: Symbol, finding: &mut Finding) {
        self.report(finding, "future-read", &[reader], || format!("read {} before it wrote that", self.show(value)));
    }

    pub fn report_lost_update(&self, pair: [Node; 2], finding: &mut Finding) {
        self.report(finding, "lost-update", &pair, || {
            format!("and {} read the same state, and both wrote on top of it", self.name(pair[1]))
        });
    }
}
