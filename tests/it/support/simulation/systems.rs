//! A system for each model. Each is right, but in a faulty call.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde_json::{Value, json};

use super::{Call, System};

pub fn system(model: &str) -> Box<dyn System> {
    match model {
        "cas-register" => Box::new(Registers::default()),
        "kv" => Box::new(Strings::default()),
        "mutex" => Box::new(Mutex::default()),
        "set" | "set-full" => Box::new(Sets::default()),
        "counter" => Box::new(Counter::default()),
        "bank" => Box::new(Bank([10; 4])),
        "list-append" | "rw-register" => Box::new(Store { has_lists: model == "list-append", ..Store::default() }),
        "total-queue" => Box::new(Queue::default()),
        "unique-ids" => Box::new(Ids(0)),
        "log" => Box::new(Logs::default()),
        "watch" => Box::new(Revisions::default()),
        "idempotence" => Box::new(Records::default()),
        "tigerbeetle" => Box::new(Ledger::default()),
        _ => panic!("no system has the model {model}"),
    }
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_default() as usize
}

impl Call<'_> {
    fn key(&mut self) -> usize {
        self.random.usize(..self.keys)
    }

    /// `right`, or in a faulty call something near it.
    fn near(&mut self, right: usize) -> usize {
        if self.is_faulty { (right + self.random.usize(..4)).saturating_sub(2) } else { right }
    }

    /// The whole of `length`, or in a faulty call less.
    fn stale(&mut self, length: usize) -> usize {
        if self.is_faulty { length.saturating_sub(self.random.usize(1..=length.clamp(1, 50))) } else { length }
    }

    /// In a faulty call, drops, repeats or swaps one of `items`.
    fn spoil<T: Clone>(&mut self, items: &mut Vec<T>) {
        if self.is_faulty && !items.is_empty() {
            let [one, other] = [(); 2].map(|()| self.random.usize(..items.len()));
            match self.random.u8(..3) {
                0 => _ = items.remove(one),
                1 => items.insert(other, items[one].clone()),
                _ => items.swap(one, other),
            }
        }
    }
}

/// Every value of each.
#[derive(Default)]
struct Registers(HashMap<usize, Vec<Value>>);

impl System for Registers {
    fn ask(&mut self, call: &mut Call) -> Value {
        let key = call.key();
        match call.random.u8(..10) {
            ..4 => json!({"f": "read", "key": key}),
            4..7 => json!({"f": "write", "key": key, "value": call.number}),
            _ => json!({"f": "cas", "key": key, "value": [self.0.get(&key).and_then(|it| it.last()), call.number]}),
        }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let values = self.0.entry(number(&event["key"])).or_default();
        let now = json!(values[..call.stale(values.len())].last());
        match event["f"].as_str() {
            Some("read") => event["value"] = now,
            Some("write") => values.push(event["value"].clone()),
            _ if event["value"][0] == now => values.push(event["value"][1].clone()),
            _ => event["type"] = json!("fail"),
        }
    }
}

#[derive(Default)]
struct Strings(HashMap<usize, String>);

impl System for Strings {
    fn ask(&mut self, call: &mut Call) -> Value {
        let f = ["get", "get", "append", "append", "put"][call.random.usize(..5)];
        json!({"f": f, "key": call.key(), "value": (f != "get").then(|| format!("{};", call.number))})
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let text = self.0.entry(number(&event["key"])).or_default();
        match (event["f"].as_str(), event["value"].as_str()) {
            (Some("put"), Some(value)) => *text = value.into(),
            (_, Some(suffix)) => *text += suffix,
            _ => event["value"] = json!(text[..call.stale(text.len())]),
        }
    }
}

#[derive(Default)]
struct Mutex(bool);

impl System for Mutex {
    fn ask(&mut self, _: &mut Call) -> Value {
        json!({"f": if self.0 { "release" } else { "acquire" }})
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let was_held = std::mem::replace(&mut self.0, event["f"] == "acquire");
        event["type"] = json!(if was_held != self.0 || call.is_faulty { "ok" } else { "fail" });
    }
}

/// A new one is begun every hundred calls, which keeps reads short.
#[derive(Default)]
struct Sets(BTreeMap<usize, Vec<Value>>);

impl System for Sets {
    fn ask(&mut self, call: &mut Call) -> Value {
        let key = call.number / 100;
        self.0.entry(key).or_default();
        if call.random.u8(..3) == 0 {
            json!({"f": "read", "key": key})
        } else {
            json!({"f": "add", "key": key, "value": call.number})
        }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let set = self.0.entry(number(&event["key"])).or_default();
        if event["f"] == "add" {
            set.push(event["value"].clone());
            return call.spoil(set);
        }
        event["value"] = json!(set[..call.stale(set.len())]);
    }

    fn final_reads(&self) -> Vec<Value> {
        self.0.keys().map(|key| json!({"f": "read", "key": key})).collect()
    }
}

#[derive(Default)]
struct Counter(i64);

impl System for Counter {
    fn ask(&mut self, call: &mut Call) -> Value {
        if call.random.bool() { json!({"f": "read"}) } else { json!({"f": "add", "value": call.random.i64(-3..10)}) }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        match event["value"].as_i64() {
            Some(amount) => self.0 += amount,
            None if call.is_faulty => event["value"] = json!(self.0 - call.random.i64(-2..=call.number as i64 + 2)),
            None => event["value"] = json!(self.0),
        }
    }
}

struct Bank([i64; 4]);

impl System for Bank {
    fn ask(&mut self, call: &mut Call) -> Value {
        let [from, to, amount] = [(); 3].map(|()| call.random.usize(..4));
        let transfer = json!({"f": "transfer", "value": {"from": from, "to": to, "amount": 3 * amount}});
        if call.random.bool() { json!({"f": "read"}) } else { transfer }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let [from, to, amount] = ["from", "to", "amount"].map(|field| number(&event["value"][field]));
        if event["f"] == "read" {
            event["value"] = (0..4).map(|account| (account.to_string(), self.0[account])).collect();
        } else if self.0[from] < amount as i64 && !call.is_faulty {
            event["type"] = json!("fail");
        } else {
            self.0[from] -= amount as i64;
            self.0[to] += call.near(amount) as i64;
        }
    }
}

/// Transactions of one to four steps. A key gives way to a new one after 32 writes.
#[derive(Default)]
struct Store {
    has_lists: bool,
    writes_asked: HashMap<usize, usize>,
    /// Each key's values, with the commit that wrote each.
    values: HashMap<usize, Vec<(usize, usize)>>,
    commits: usize,
}

impl System for Store {
    fn ask(&mut self, call: &mut Call) -> Value {
        let length = call.random.usize(1..=4);
        let step = |_| {
            let slot = call.key();
            let asked = self.writes_asked.entry(slot).or_default();
            let (key, value) = (slot + *asked / 32 * call.keys, *asked % 32 + 1);
            if call.random.bool() {
                return json!(["r", key, null]);
            }
            *asked += 1;
            json!([if self.has_lists { "append" } else { "w" }, key, value])
        };
        json!({"f": "txn", "value": (0..length).map(step).collect::<Value>()})
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let mut snapshot = call.stale(self.commits);
        self.commits += 1;
        for step in event["value"].as_array_mut().into_iter().flatten() {
            let values = self.values.entry(number(&step[1])).or_default();
            if call.is_faulty && call.random.u8(..4) == 0 {
                snapshot = call.stale(self.commits);
            }
            if step[0] != "r" {
                let at = if call.random.u8(..4) == 0 { call.stale(values.len()) } else { values.len() };
                values.insert(at, (self.commits, number(&step[2])));
                continue;
            }
            let seen = values.iter().filter(|(commit, _)| *commit <= snapshot || *commit == self.commits);
            let mut seen = seen.map(|(_, value)| *value);
            step[2] = if self.has_lists { seen.collect() } else { json!(seen.next_back()) };
        }
    }
}

#[derive(Default)]
struct Queue(VecDeque<Value>);

impl System for Queue {
    fn ask(&mut self, call: &mut Call) -> Value {
        let value = call.number / call.random.usize(1..=2);
        if call.random.bool() { json!({"f": "dequeue"}) } else { json!({"f": "enqueue", "value": value}) }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        match event["f"].as_str() {
            Some("enqueue") => self.0.extend(vec![event["value"].clone(); call.near(1)]),
            Some("dequeue") if call.is_faulty => event["value"] = json!(call.near(call.number + 1)),
            Some("dequeue") => event["value"] = json!(self.0.pop_front()),
            _ => event["value"] = self.0.drain(..).collect(),
        }
    }

    fn final_reads(&self) -> Vec<Value> {
        vec![json!({"f": "drain"})]
    }
}

struct Ids(usize);

impl System for Ids {
    fn ask(&mut self, _: &mut Call) -> Value {
        json!({"f": "generate"})
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        self.0 += 1;
        event["value"] = json!(format!("id-{}", call.stale(self.0)));
    }
}

/// A new consumer starts where the last poll ended.
#[derive(Default)]
struct Logs {
    records: BTreeMap<usize, Vec<Value>>,
    /// By key and process, and by key alone for the last poll.
    positions: HashMap<(usize, Option<usize>), usize>,
    keys: BTreeSet<usize>,
}

impl System for Logs {
    fn ask(&mut self, call: &mut Call) -> Value {
        let key = call.key();
        self.keys.insert(key);
        let step = if call.random.bool() { json!(["poll"]) } else { json!(["send", key, call.number]) };
        json!({"f": step[0], "value": [step]})
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        if let Some(step) = event["value"].get_mut(0).filter(|step| step[0] == "send") {
            let log = self.records.entry(number(&step[1])).or_default();
            log.push(json!([log.len(), step[2]]));
            step[2] = json!([call.near(log.len() - 1), step[2]]);
        } else if event["f"] == "poll" {
            let poll = |(key, log): (&usize, &Vec<Value>)| {
                let latest = self.positions.insert((*key, None), log.len()).filter(|_| call.number != usize::MAX);
                let own = self.positions.insert((*key, Some(call.process)), log.len()).filter(|_| latest.is_some());
                let mut records = log[own.or(latest).unwrap_or(0)..].to_vec();
                call.spoil(&mut records);
                (key.to_string(), Value::from(records))
            };
            event["value"] = json!([["poll", self.records.iter().map(poll).collect::<Value>()]]);
        }
    }

    fn final_reads(&self) -> Vec<Value> {
        vec![
            json!({"f": "assign", "value": self.keys, "seek_to_beginning": true}),
            json!({"f": "poll", "value": [["poll"]]}),
        ]
    }
}

/// Revision `n` is at place `n - 1`.
#[derive(Default)]
struct Revisions(Vec<Value>);

impl System for Revisions {
    fn ask(&mut self, call: &mut Call) -> Value {
        match call.random.u8(..8) {
            ..3 => json!({"f": "watch", "value": self.0.len().saturating_sub(call.random.usize(..6)) + 1}),
            3 => json!({"f": "delete", "key": call.key()}),
            _ => json!({"f": "put", "key": call.key(), "value": call.random.usize(..3)}),
        }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        if event["f"] == "watch" {
            let mut events = self.0.get(call.near(number(&event["value"]) - 1)..).unwrap_or_default().to_vec();
            call.spoil(&mut events);
            event["value"] = events.into();
        } else {
            self.0.push(json!([self.0.len() + 1, event["key"], event["value"]]));
            event["revision"] = json!(call.near(self.0.len()).max(1));
        }
    }

    fn final_reads(&self) -> Vec<Value> {
        vec![json!({"f": "watch", "value": 1})]
    }
}

#[derive(Default)]
struct Records(HashMap<usize, Value>);

impl System for Records {
    fn ask(&mut self, call: &mut Call) -> Value {
        let key = call.number / 10 + call.random.usize(..2);
        if call.random.bool() {
            json!({"f": "read", "key": key})
        } else {
            json!({"f": "create", "key": key, "value": call.number})
        }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        let key = number(&event["key"]);
        event["value"] = match self.0.get(&key) {
            known if event["f"] == "read" => json!(known),
            Some(_) if !call.is_faulty => json!("exists"),
            _ => (self.0.insert(key, event["value"].take()), json!("created")).1,
        };
    }
}

/// Accounts that are created and looked up, by their timestamps.
#[derive(Default)]
struct Ledger {
    clock: usize,
    accounts: HashMap<usize, usize>,
}

impl System for Ledger {
    fn ask(&mut self, call: &mut Call) -> Value {
        let create = json!({"f": "create-accounts", "value": [{"id": call.number + 1, "ledger": 1, "code": 1}]});
        let ids = [(); 4].map(|()| call.random.usize(1..=call.number + 1));
        if call.random.bool() { create } else { json!({"f": "lookup-accounts", "value": ids}) }
    }

    fn answer(&mut self, event: &mut Value, call: &mut Call) {
        self.clock += 1;
        event["timestamp"] = json!(self.clock);
        if event["f"] == "create-accounts" {
            self.accounts.insert(number(&event["value"][0]["id"]), self.clock);
            return event["value"] = json!(["ok"]);
        }
        let account =
            |id| Some(json!({"id": id, "ledger": 1, "code": 1, "timestamp": self.accounts.get(&number(id))?}));
        let mut found = event["value"].as_array().into_iter().flatten().filter_map(account).collect();
        call.spoil(&mut found);
        event["value"] = found.into();
    }
}
