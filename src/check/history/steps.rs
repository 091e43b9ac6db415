//! The reads, writes and appends of a history's transactions, packed. As `Datum`s they take eight times the memory.

use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Datum;

/// A number for each distinct value. A small whole number stands for itself.
pub type Symbol = u32;

const FIRST_LISTED: Symbol = 1 << 31;

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Read,
    Write,
    Append,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub verb: Verb,
    /// Its place in `Steps::keys`.
    pub key: u32,
    value: Value,
}

#[derive(Clone, Copy)]
enum Value {
    Whole(Symbol),
    /// A list that was read, as a part of `Steps::elements`.
    List {
        first: u32,
        end: u32,
    },
}

#[derive(Default)]
pub struct Steps {
    pub all: Vec<Step>,
    pub keys: IndexSet<Datum, FxBuildHasher>,
    elements: Vec<Symbol>,
    listed: IndexSet<Datum, FxBuildHasher>,
}

fn parts(step: &Datum) -> Option<(Verb, &Datum, &Datum)> {
    let (name, key, value) = match step.list()? {
        [name, key, value] => (name.text()?, key, value),
        [name, key] if matches!(name.text()?, "r" | "read") => ("r", key, &Datum::Nil),
        _ => return None,
    };
    let verb = match name {
        "r" | "read" => Verb::Read,
        "w" | "write" => Verb::Write,
        "append" => Verb::Append,
        _ => return None,
    };
    Some((verb, key, value))
}

/// Whether the two have the same steps, but for what was read, and for values that were left to be chosen.
pub fn answers(told: &Datum, asked: &Datum) -> bool {
    let (told, asked) = (told.list().unwrap_or_default(), asked.list().unwrap_or_default());
    let fits = |(told, asked)| match (parts(told), parts(asked)) {
        (Some((verb, key, value)), Some(asked)) => {
            (verb, key) == (asked.0, asked.1) && (verb == Verb::Read || asked.2.is_nil() || value == asked.2)
        }
        _ => true,
    };
    told.len() == asked.len() && told.iter().zip(asked).all(fits)
}

impl Steps {
    /// `None` unless `transaction` is a list of steps.
    pub fn pack(&mut self, transaction: &Datum) -> Option<Range<u32>> {
        let (Datum::List(steps), start) = (transaction, self.all.len()) else { return None };
        for step in steps {
            let Some((verb, key, value)) = parts(step) else {
                self.all.truncate(start);
                return None;
            };
            let value = match value {
                Datum::List(elements) if verb == Verb::Read => {
                    let first = self.elements.len() as u32;
                    self.elements.extend(elements.iter().map(|element| symbol(&mut self.listed, element)));
                    Value::List { first, end: self.elements.len().try_into().ok()? }
                }
                whole => Value::Whole(symbol(&mut self.listed, whole)),
            };
            self.all.push(Step { verb, key: place(&mut self.keys, key), value });
        }
        Some(start as u32..self.all.len() as u32)
    }

    pub fn unpack(&self, steps: &[Step]) -> Datum {
        let unpack = |step: &Step| {
            let name = match step.verb {
                Verb::Read => "r",
                Verb::Write => "w",
                Verb::Append => "append",
            };
            Datum::from_iter([name.into(), self.keys[step.key as usize].clone(), self.value(step)])
        };
        steps.iter().map(unpack).collect()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.all[..]) + size_of_val(&self.elements[..]) + 64 * (self.keys.len() + self.listed.len())
    }

    /// `None` for a value that no step has, unless it is a small number.
    pub fn find(&self, value: &Datum) -> Option<Symbol> {
        small(value).or_else(|| Some(FIRST_LISTED + self.listed.get_index_of(value)? as Symbol))
    }

    pub fn datum(&self, symbol: Symbol) -> Datum {
        symbol.checked_sub(FIRST_LISTED).map_or(Datum::Int(symbol.into()), |at| self.listed[at as usize].clone())
    }

    pub fn value(&self, step: &Step) -> Datum {
        match step.value {
            Value::Whole(symbol) => self.datum(symbol),
            Value::List { .. } => self.list(step).into_iter().flatten().map(|element| self.datum(*element)).collect(),
        }
    }

    /// Its value as one thing. Only a list that was read, and never written, has none.
    pub fn whole(&self, step: &Step) -> Option<Symbol> {
        if let Value::Whole(symbol) = step.value { Some(symbol) } else { self.find(&self.value(step)) }
    }

    /// What a read returned, if that is a list or nil.
    pub fn list(&self, step: &Step) -> Option<&[Symbol]> {
        match step.value {
            Value::List { first, end } => Some(&self.elements[first as usize..end as usize]),
            Value::Whole(symbol) => self.datum(symbol).is_nil().then_some(&[]),
        }
    }
}

fn small(value: &Datum) -> Option<Symbol> {
    Symbol::try_from(value.int()?).ok().filter(|small| *small < FIRST_LISTED)
}

fn symbol(listed: &mut IndexSet<Datum, FxBuildHasher>, value: &Datum) -> Symbol {
    small(value).unwrap_or_else(|| FIRST_LISTED + place(listed, value))
}

/// Adds `value` if it is new.
fn place(values: &mut IndexSet<Datum, FxBuildHasher>, value: &Datum) -> u32 {
    values.get_index_of(value).unwrap_or_else(|| values.insert_full(value.clone()).0) as u32
}
