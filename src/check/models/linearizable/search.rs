//! Wing and Gong's search for a legal order, with Lowe's memory of where it has been, and four shortcuts:
//!
//! - A read that fits now is taken now, since waiting cannot help it.
//! - An operation that never completed is spent only to change the value, and never just before a write.
//! - Values that nothing will look for again count as one.
//! - Having been somewhere with fewer of those spent is as good as having been there.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::register::{Effect, Register, UNSEEN, Value};
use crate::check::history::NEVER;
use crate::check::models::Budget;

const STRETCH: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Call<V = Value> {
    /// Its place in the history's operations.
    pub operation: usize,
    pub effect: Effect<V>,
    pub invoked: usize,
    pub completed: usize,
    /// It takes effect before it completes, or not at all. One that never completed is always optional.
    pub is_optional: bool,
}

pub enum Ending {
    /// The calls that took effect, each with the value that it left.
    Ordered(Vec<(usize, Value)>),
    /// No order gets past this call's completion.
    Stuck {
        call: usize,
    },
    OutOfSteps,
    OutOf(&'static str),
}

#[derive(Clone, Copy)]
enum Move {
    Take(usize),
    Skip(usize),
    /// The next of these interchangeable calls that never completed.
    Spend(usize),
}

/// A set of calls, in some order, from which they are removed and put back last first.
struct Chain {
    next: Vec<usize>,
    previous: Vec<usize>,
}

impl Chain {
    /// The number `count` stands for both ends.
    fn new(count: usize, order: &[usize]) -> Self {
        let (mut next, mut previous, mut last) = (vec![count; count + 1], vec![count; count + 1], count);
        for call in order.iter().copied().chain([count]) {
            (next[last], previous[call]) = (call, last);
            last = call;
        }
        Self { next, previous }
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        let end = self.next.len() - 1;
        std::iter::successors(Some(self.next[end]), |call| Some(self.next[*call])).take_while(move |call| *call != end)
    }

    fn remove(&mut self, call: usize) {
        let (before, after) = (self.previous[call], self.next[call]);
        (self.next[before], self.previous[after]) = (after, before);
    }

    fn restore(&mut self, call: usize) {
        let (before, after) = (self.previous[call], self.next[call]);
        (self.next[before], self.previous[after]) = (call, call);
    }
}

/// Calls that never completed and have the same effect, in order of invocation.
struct Alike {
    calls: Vec<usize>,
    spent: usize,
    first_bit: usize,
}

#[derive(Clone, Copy)]
struct Place {
    value: Value,
    /// Stands for the set of completed calls that are ordered. Two sets collide once in 2^128.
    ordered: u128,
    /// Where the set of spent calls begins in `Search::spent_sets`.
    spent: usize,
    /// The groups before this one are used up.
    first_group: usize,
}

struct Frame {
    place: Place,
    arrived_by: Option<Move>,
    /// Its untried moves are those above this in `Search::moves`.
    first_move: usize,
}

struct Search<'a> {
    calls: &'a [Call],
    register: &'a mut Register,
    by_invocation: Chain,
    by_completion: Chain,
    fingerprints: Vec<u128>,
    /// When the last call that looks for each value completes. `None` if appends make every value matter.
    last_wanted: Option<Vec<usize>>,
    unfinished: Vec<Alike>,
    /// Spending one of those does not use it up.
    may_repeat: bool,
    words: usize,
    spent_sets: Vec<u64>,
    /// Lists, through `visits`, of the sets of spent calls with which each place was reached.
    /// There is a table for each stretch of the history, so that the one in use stays in the processor's cache.
    visited: Vec<FxHashMap<(u128, Value), usize>>,
    visits: Vec<(usize, Option<usize>)>,
    moves: Vec<(Move, Value)>,
}

/// `calls` are in order of invocation.
pub fn search(
    calls: &[Call],
    register: &mut Register,
    start: Value,
    steps_left: &mut usize,
    budget: &Budget,
) -> Ending {
    // Which timed-out calls to spend is the hard part. What is stuck even if each may happen again and again is stuck.
    if calls.iter().any(|call| call.completed == NEVER) {
        let mut steps = *steps_left / 2;
        *steps_left -= steps;
        let ending = Search { may_repeat: true, ..Search::new(calls, register) }.run(start, &mut steps, budget);
        *steps_left += steps;
        if let Ending::Stuck { .. } = ending {
            return ending;
        }
    }
    Search::new(calls, register).run(start, steps_left, budget)
}

impl<'a> Search<'a> {
    fn new(calls: &'a [Call], register: &'a mut Register) -> Self {
        let (mut finished, open): (Vec<usize>, Vec<usize>) =
            (0..calls.len()).partition(|call| calls[*call].completed != NEVER);
        let by_invocation = Chain::new(calls.len(), &finished);
        finished.sort_unstable_by_key(|call| calls[*call].completed);
        let mut by_effect: IndexMap<Effect, Vec<usize>, rustc_hash::FxBuildHasher> = IndexMap::default();
        open.iter().for_each(|call| by_effect.entry(calls[*call].effect).or_default().push(*call));
        let group = |bits: &mut usize, calls: Vec<usize>| {
            let first_bit = std::mem::replace(bits, *bits + calls.len());
            Some(Alike { calls, spent: 0, first_bit })
        };
        let (mut random, words) = (fastrand::Rng::with_seed(0), open.len().div_ceil(64));
        let mut last_wanted = vec![0; register.count()];
        for call in finished.iter().chain(&open).map(|call| &calls[*call]) {
            call.effect.tested().into_iter().for_each(|value| last_wanted[value as usize] = call.completed);
        }
        let has_appends = calls.iter().any(|call| matches!(call.effect, Effect::Append(_)));
        Self {
            calls,
            register,
            last_wanted: (!has_appends).then_some(last_wanted),
            by_invocation,
            by_completion: Chain::new(calls.len(), &finished),
            fingerprints: calls.iter().map(|_| random.u128(..)).collect(),
            unfinished: by_effect.into_values().scan(0, group).collect(),
            may_repeat: false,
            words,
            spent_sets: vec![0; words],
            visited: vec![FxHashMap::default(); calls.len() / STRETCH + 1],
            visits: Vec::new(),
            moves: Vec::new(),
        }
    }

    fn run(mut self, start: Value, steps_left: &mut usize, budget: &Budget) -> Ending {
        let (mut path, mut most_moves) = (Vec::<Frame>::new(), 100_000);
        let mut arrival = Some((Place { value: start, ordered: 0, spent: 0, first_group: 0 }, None));
        let mut furthest = self.by_completion.iter().next().unwrap_or_default();
        while *steps_left > 0 {
            *steps_left -= 1;
            // One step can offer thousands of moves.
            if steps_left.is_multiple_of(4096) || self.moves.len() > most_moves {
                most_moves = most_moves.max(self.moves.len() + 100_000);
                if let Some(resource) = budget.exhausted(self.bytes()) {
                    return Ending::OutOf(resource);
                }
            }
            if let Some((place, arrived_by)) = arrival.take() {
                path.push(Frame { place, arrived_by, first_move: self.moves.len() });
                let Some(due) = self.by_completion.iter().next() else { return Ending::Ordered(self.order(&path)) };
                furthest = std::cmp::max_by_key(furthest, due, |call| self.calls[*call].completed);
                if self.is_new(place, due) {
                    self.offer_moves(place, due, matches!(arrived_by, Some(Move::Spend(_))));
                }
            }
            let Some(frame) = path.last() else { return Ending::Stuck { call: furthest } };
            if self.moves.len() > frame.first_move {
                arrival = self
                    .moves
                    .pop()
                    .map(|(chosen, value)| (self.make(chosen, Place { value, ..frame.place }), Some(chosen)));
            } else if let Some(made) = path.pop().and_then(|frame| frame.arrived_by) {
                self.unmake(made);
            }
        }
        Ending::OutOfSteps
    }

    /// The last to be offered is the first to be tried. `due` is the call that completes first.
    fn offer_moves(&mut self, place: Place, due: usize, has_just_spent: bool) {
        let (calls, first_move, now) = (self.calls, self.moves.len(), place.value);
        let has_begun = |call: &usize| calls[*call].invoked < calls[due].completed;
        let is_wasteful = |effect| has_just_spent && matches!(effect, Effect::Write(_));
        for (group, alike) in self
            .unfinished
            .iter()
            .enumerate()
            .skip(place.first_group)
            .take_while(|(_, alike)| has_begun(&alike.calls[0]))
        {
            let effect = alike.calls.get(alike.spent).filter(|call| has_begun(call)).map(|call| calls[*call].effect);
            let next = effect.filter(|effect| !is_wasteful(*effect)).and_then(|effect| self.register.step(now, effect));
            self.moves.extend(next.filter(|next| *next != now).map(|next| (Move::Spend(group), next)));
        }
        let others = self.by_invocation.iter().take_while(has_begun).filter(|call| *call != due);
        for call in others.chain([due]) {
            let Call { effect, is_optional, .. } = calls[call];
            let Some(next) = self.register.step(now, effect).filter(|_| !is_wasteful(effect)) else { continue };
            if effect.only_observes() {
                self.moves.truncate(first_move);
                self.moves.push((Move::Take(call), now));
                return;
            }
            self.moves.extend((!is_optional || next != now).then_some((Move::Take(call), next)));
        }
        self.moves.extend(calls[due].is_optional.then_some((Move::Skip(due), now)));
    }

    fn make(&mut self, chosen: Move, mut place: Place) -> Place {
        match chosen {
            Move::Take(call) | Move::Skip(call) => {
                self.by_invocation.remove(call);
                self.by_completion.remove(call);
                place.ordered ^= self.fingerprints[call];
            }
            Move::Spend(_) if self.may_repeat => {}
            Move::Spend(group) => {
                let alike = &mut self.unfinished[group];
                let (bit, earlier) = (alike.first_bit + alike.spent, place.spent);
                alike.spent += 1;
                place.spent = self.spent_sets.len();
                self.spent_sets.extend_from_within(earlier..earlier + self.words);
                self.spent_sets[place.spent + bit / 64] |= 1 << (bit % 64);
                place.first_group += self.unfinished[place.first_group..]
                    .iter()
                    .take_while(|alike| alike.spent == alike.calls.len())
                    .count();
            }
        }
        place
    }

    fn unmake(&mut self, made: Move) {
        match made {
            Move::Take(call) | Move::Skip(call) => {
                self.by_invocation.restore(call);
                self.by_completion.restore(call);
            }
            Move::Spend(group) => self.unfinished[group].spent -= usize::from(!self.may_repeat),
        }
    }

    fn is_new(&mut self, mut place: Place, due: usize) -> bool {
        if self.last_wanted.as_ref().is_some_and(|last| last[place.value as usize] < self.calls[due].completed) {
            place.value = UNSEEN;
        }
        let set = |start: usize| &self.spent_sets[start..start + self.words];
        let is_subset =
            |other: usize| set(other).iter().zip(set(place.spent)).all(|(theirs, ours)| theirs & !ours == 0);
        let visited = &mut self.visited[due / STRETCH];
        let latest = visited.get(&(place.ordered, place.value)).copied();
        if std::iter::successors(latest, |visit| self.visits[*visit].1).any(|visit| is_subset(self.visits[visit].0)) {
            return false;
        }
        visited.insert((place.ordered, place.value), self.visits.len());
        self.visits.push((place.spent, latest));
        true
    }

    fn order(&self, path: &[Frame]) -> Vec<(usize, Value)> {
        let mut groups: Vec<_> = self.unfinished.iter().map(|alike| alike.calls.iter()).collect();
        let taken = |frame: &Frame| match frame.arrived_by? {
            Move::Take(call) => Some((call, frame.place.value)),
            Move::Spend(group) => Some((*groups[group].next()?, frame.place.value)),
            Move::Skip(_) => None,
        };
        path.iter().filter_map(taken).collect()
    }

    /// With room for the tables to double.
    fn bytes(&self) -> usize {
        4 * 48 * self.visits.len()
            + 24 * (self.visits.capacity() + self.moves.capacity())
            + 8 * self.spent_sets.capacity()
    }
}
