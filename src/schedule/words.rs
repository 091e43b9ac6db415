//! A schedule's faults as a person would tell them.

use std::time::Duration;

use super::{Cue, EVERYTHING, Fault, MENTIONED, Names, OTHERS, Schedule, Step, TRIGGER, Trigger};

impl Schedule {
    /// A sentence for each fault, and for each healing that ends one.
    pub fn in_words(&self) -> Vec<String> {
        let (mut sentences, mut waited, mut is_calm) = (Vec::new(), Duration::ZERO, true);
        for step in &self.steps {
            let deed = match step {
                Step::Inject(fault) => self.tell(fault),
                Step::Heal(_) if is_calm => continue,
                Step::Heal(id) if id == EVERYTHING => "heal everything".into(),
                Step::Heal(id) => format!("heal {id}"),
                Step::Start(name) if !name.contains('/') => format!("start {name}"),
                _ => {
                    waited += step.length().unwrap_or_default();
                    continue;
                }
            };
            is_calm = *step == Step::heal_all();
            let delay = std::mem::take(&mut waited).as_secs_f64();
            sentences.push(if delay > 0.0 { format!("after {delay:.1} s, {deed}") } else { deed });
        }
        sentences
    }

    fn tell(&self, fault: &Fault) -> String {
        let targets = fault.target.as_slice().iter().map(|target| match target.word() {
            TRIGGER => "it".into(),
            OTHERS => "the others".into(),
            MENTIONED => "the service that the line names".into(),
            word => self.name(word),
        });
        let among = fault.among.as_ref().map(|group| format!(" of {group}")).unwrap_or_default();
        let id = fault.id.as_ref().map(|id| format!(" [{id}]")).unwrap_or_default();
        let deed = format!("{} on {}{among}{id}", fault.describe(), Vec::from_iter(targets).join(", "));
        let Some(Trigger { cue, count, service, except, after, .. }) = &fault.when else { return deed };
        let list = |names: &Names| Vec::from_iter(names.as_slice().iter().map(|word| self.name(word))).join(" or ");
        let who = service.as_ref().map_or("a service".into(), list);
        let but = except.as_ref().map(|names| format!(" other than {}", list(names))).unwrap_or_default();
        let does = match cue {
            Cue::Log(text) => format!("logs `{text}`"),
            Cue::Role(role) => format!("becomes {role}"),
            Cue::Assertion(name) => format!("reaches `{name}`"),
        };
        let times = if *count > 1 { format!(" {count} times") } else { String::new() };
        let when = after.map_or("when".into(), |delay| format!("{delay} after"));
        format!("{when} {who}{but} {does}{times}, {deed}")
    }

    fn name(&self, word: &str) -> String {
        let is_id = self.faults().any(|fault| fault.id.as_deref() == Some(word));
        if is_id { format!("the target of {word}") } else { word.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::super::edit::parse;
    use super::*;

    #[test]
    fn tells_each_fault_with_what_it_waits_for() {
        let steps = parse(
            "wait: 1500ms, inject: {id: f1, fault: kill, target: n1}, wait: 1s, heal: all,
            inject: {fault: loss, target: others, when: {log: replaying, service: f1, after: 20ms}}, heal: all, heal: all",
        );
        let expected = [
            "after 1.5 s, kill on n1 [f1]",
            "after 1.0 s, heal everything",
            "20ms after the target of f1 logs `replaying`, loss (percent 30) on the others",
            "heal everything",
        ];
        assert_eq!(Schedule { steps, ..Schedule::default() }.in_words(), expected);
    }
}
