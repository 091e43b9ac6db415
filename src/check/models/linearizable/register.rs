//! One register as a state machine. A lock is a register that is swapped between two values.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::check::history::Datum;

/// A number for each distinct value.
pub type Value = u32;

/// Every string that no later append can turn into one that was read. They all behave alike, and
/// counting them as one spares the search each order of concurrent appends.
pub const UNSEEN: Value = Value::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect<V = Value> {
    Read(V),
    /// A compare-and-set that failed because the register held anything else.
    Differs(V),
    Write(V),
    Swap(V, V),
    Append(V),
}

impl Effect {
    pub fn only_observes(self) -> bool {
        matches!(self, Self::Read(_) | Self::Differs(_))
    }

    /// The value that it looks for.
    pub fn tested(self) -> Option<Value> {
        if let Self::Read(value) | Self::Differs(value) | Self::Swap(value, _) = self { Some(value) } else { None }
    }

    pub fn written(self) -> Option<Value> {
        if let Self::Write(value) | Self::Swap(_, value) = self { Some(value) } else { None }
    }
}

#[derive(Default)]
pub struct Register {
    values: IndexSet<Datum, FxBuildHasher>,
    /// The strings that operations look for, sorted.
    tested: Vec<String>,
    appended: FxHashMap<(Value, Value), Value>,
}

impl Register {
    pub fn number(&mut self, value: Datum) -> Value {
        self.values.insert_full(value).0 as Value
    }

    pub fn numbered(&mut self, effect: Effect<Datum>) -> Effect {
        match effect {
            Effect::Read(value) => Effect::Read(self.number(value)),
            Effect::Differs(value) => Effect::Differs(self.number(value)),
            Effect::Write(value) => Effect::Write(self.number(value)),
            Effect::Swap(from, to) => Effect::Swap(self.number(from), self.number(to)),
            Effect::Append(suffix) => Effect::Append(self.number(suffix)),
        }
    }

    /// Every value so far is below this, but for `UNSEEN`.
    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn datum(&self, value: Value) -> Option<&Datum> {
        self.values.get_index(value as usize)
    }

    /// Must be told of every effect before the first step.
    pub fn expect(&mut self, effects: impl Iterator<Item = Effect>) {
        self.tested = effects.filter_map(|effect| Some(self.datum(effect.tested()?)?.text()?.to_owned())).collect();
        self.tested.sort_unstable();
        self.appended.clear();
    }

    /// The value after `effect`, if it can happen now.
    pub fn step(&mut self, now: Value, effect: Effect) -> Option<Value> {
        match effect {
            Effect::Read(value) => (now == value).then_some(now),
            Effect::Differs(value) => (now != value).then_some(now),
            Effect::Write(value) => Some(value),
            Effect::Swap(from, to) => (now == from).then_some(to),
            Effect::Append(suffix) => Some(self.appended.get(&(now, suffix)).copied().unwrap_or_else(|| {
                let longer = self.join(now, suffix).unwrap_or(UNSEEN);
                self.appended.insert((now, suffix), longer);
                longer
            })),
        }
    }

    fn join(&mut self, start: Value, suffix: Value) -> Option<Value> {
        let start = self.datum(start)?;
        let joined = [if start.is_nil() { "" } else { start.text()? }, self.datum(suffix)?.text()?].concat();
        let next = self.tested.get(self.tested.partition_point(|tested| *tested < joined))?;
        next.starts_with(&joined).then(|| self.number(joined.as_str().into()))
    }
}
