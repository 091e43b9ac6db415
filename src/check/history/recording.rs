//! A history as commands appended it, a line at a time, and any of them may have been killed at any moment.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use serde::de::IgnoredAny;

use super::event::Event;
use super::syntax::Parser;
use super::{DECLARE, Datum, NARRATOR, NEMESIS, Outcome};

/// The first line of each kind that could not be read.
#[derive(Default)]
pub struct Damage {
    /// It is the start of an event. Its writer went no further, so its operation never began or stays in doubt.
    pub cut_line: Option<usize>,
    pub garbled_line: Option<usize>,
}

/// Whether `line` is the start of a JSON value, as a kill would leave it.
pub fn is_cut_short(line: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(line).is_err_and(|error| error.is_eof())
}

/// Gives `take` each event with its line, and an `info` for each operation that was cut off.
pub fn tidy(recorded: impl BufRead, mut take: impl FnMut(Event, usize) -> io::Result<()>) -> io::Result<Damage> {
    let (mut pending, mut declaration, mut last_time) = (BTreeMap::<Datum, (Event, usize)>::new(), None, None);
    let mut damage = Damage::default();
    for (line, number) in recorded.split(b'\n').zip(1..) {
        for event in events(&String::from_utf8_lossy(&line?), number, &mut damage) {
            last_time = last_time.max(event.time);
            match (event.process.text(), event.outcome) {
                (Some(NARRATOR), _) if event.f == DECLARE && declaration.as_ref() == Some(&event.value) => continue,
                (Some(NARRATOR), _) if event.f == DECLARE => declaration = Some(event.value.clone()),
                (Some(NARRATOR | NEMESIS), _) => {}
                // A client that was started again may have its old name.
                (_, None) => {
                    let earlier = pending.insert(event.process.clone(), (event.clone(), number));
                    earlier.map(|(invocation, line)| take(killed(invocation, event.time), line)).transpose()?;
                }
                (_, Some(_)) => _ = pending.remove(&event.process),
            }
            take(event, number)?;
        }
    }
    pending.into_values().try_for_each(|(invocation, line)| take(killed(invocation, last_time), line))?;
    Ok(damage)
}

fn killed(mut invocation: Event, time: Option<i64>) -> Event {
    invocation.extra.push(("error".into(), "killed".into()));
    Event { outcome: Some(Outcome::Info), time, ..invocation }
}

/// A line may hold several, and before them what a killed writer left.
fn events(line: &str, number: usize, damage: &mut Damage) -> Vec<Event> {
    const MOST_STARTS_TRIED: usize = 1000;
    let read = |text| {
        let (mut parser, mut events) = (Parser::new(text), Vec::new());
        while parser.peek(0).ok()?.is_some() {
            events.push(Event::read(&mut parser).ok()?);
        }
        Some(events)
    };
    let line = line.trim_start_matches('\u{feff}');
    read(line).unwrap_or_else(|| {
        let mut starts = line.rmatch_indices('{').map(|(start, _)| start).take(MOST_STARTS_TRIED);
        let (stump, events) =
            starts.find_map(|at| Some((&line[..at], read(&line[at..])?))).unwrap_or((line, Vec::new()));
        if is_cut_short(stump.as_bytes()) { &mut damage.cut_line } else { &mut damage.garbled_line }
            .get_or_insert(number);
        events
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tidied(text: &str) -> (Vec<Option<Outcome>>, Damage) {
        let mut outcomes = Vec::new();
        let damage = tidy(text.as_bytes(), |event, _| Ok(()).inspect(|()| outcomes.push(event.outcome))).unwrap();
        (outcomes, damage)
    }

    #[test]
    fn a_kill_at_any_byte_leaves_its_operation_in_doubt_and_loses_no_other() {
        let event = |kind| format!(r#"{{"process":1,"type":"{kind}","f":"é","value":{{"a":[1,"{{"]}}}}"#);
        let (invoke, ok) = (event("invoke"), event("ok"));
        for (cut, _) in ok.char_indices().skip(1) {
            for newline in ["", "\n"] {
                let (outcomes, damage) = tidied(&format!("{invoke}\n{}{newline}{invoke}\n{ok}\n", &ok[..cut]));
                assert_eq!(outcomes, [None, Some(Outcome::Info), None, Some(Outcome::Ok)], "{cut}");
                assert_eq!((damage.cut_line, damage.garbled_line), (Some(2), None), "{cut}");
            }
        }
        assert_eq!(tidied(&format!("{invoke}{ok}")).0, [None, Some(Outcome::Ok)]);
        assert_eq!(tidied(&format!("{invoke}\n{}", &ok[5..])).1.garbled_line, Some(2));
    }
}
