//! Clients of a simulated system, for histories of any model and size. The benchmark uses them too.

mod systems;

use fastrand::Rng;
use serde_json::{Value, json};
pub use systems::system;

#[derive(Clone, Copy)]
pub struct Settings {
    pub operations: usize,
    pub clients: usize,
    pub keys: usize,
    /// The chances that an operation times out, and that it is refused.
    pub timeouts: f64,
    pub refusals: f64,
    /// From this operation on, and before that one, each has this chance to go wrong.
    pub faults: (usize, usize, f64),
}

/// One call to a system.
pub struct Call<'a> {
    pub random: &'a mut Rng,
    pub process: usize,
    /// No two calls have the same.
    pub number: usize,
    pub keys: usize,
    pub is_faulty: bool,
}

pub trait System {
    /// An invocation's `f`, `value` and other keys.
    fn ask(&mut self, call: &mut Call) -> Value;
    /// Does it, and turns `event` into the completion.
    fn answer(&mut self, event: &mut Value, call: &mut Call);
    /// What one client asks once all the others are done.
    fn final_reads(&self) -> Vec<Value> {
        Vec::new()
    }
}

enum Client {
    Idle,
    Asked(usize, Value),
    Answered(Value),
}

/// Each operation takes effect at some moment between its events.
pub fn simulate(system: &mut dyn System, settings: Settings, random: &mut Rng, mut record: impl FnMut(&Value)) {
    let mut clients: Vec<_> = (0..settings.clients).map(|process| (process, Client::Idle)).collect();
    let (mut begun, mut ended, (first_fault, last_fault, fault_chance)) = (0, 0, settings.faults);
    while ended < settings.operations {
        let (process, client) = &mut clients[random.usize(..settings.clients)];
        let mut call = Call { random, process: *process, number: begun, keys: settings.keys, is_faulty: false };
        *client = match std::mem::replace(client, Client::Idle) {
            Client::Idle if begun == settings.operations => Client::Idle,
            Client::Idle => {
                let mut event = system.ask(&mut call);
                (event["process"], event["type"], begun) = (json!(process), json!("invoke"), begun + 1);
                record(&event);
                Client::Asked(call.number, event)
            }
            Client::Asked(number, mut event) => {
                let [times_out, is_refused] = [settings.timeouts, settings.refusals].map(|it| call.random.f64() < it);
                call.is_faulty = (first_fault..last_fault).contains(&number) && call.random.f64() < fault_chance;
                let mut answer = event.clone();
                answer["type"] = json!("ok");
                if (!is_refused || call.is_faulty) && (!times_out || call.random.bool()) {
                    system.answer(&mut answer, &mut Call { number, ..call });
                }
                event["type"] = json!(if times_out { "info" } else { "fail" });
                Client::Answered(if times_out || is_refused { event } else { answer })
            }
            Client::Answered(event) => {
                record(&event);
                *process += if event["type"] == "info" { settings.clients } else { 0 };
                ended += 1;
                Client::Idle
            }
        };
    }
    let process = clients[0].0;
    for mut event in system.final_reads() {
        (event["process"], event["type"], event["final"]) = (json!(process), json!("invoke"), json!(true));
        record(&event);
        event["type"] = json!("ok");
        system.answer(
            &mut event,
            &mut Call { random, process, number: usize::MAX, keys: settings.keys, is_faulty: false },
        );
        record(&event);
    }
}
