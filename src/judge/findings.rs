//! What the judge has concluded so far.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::record::{CheckedHistory, CheckedTrace, Counterexample, Divergence, Property, Status};

/// A command that always fails would otherwise fill memory with its output.
const MOST_KEPT_VIOLATIONS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuiltIn {
    Starts,
    CommandsPass,
    Expectations,
    Conforms,
    NoExit,
    NoFatalLine,
    Recovers,
}

impl BuiltIn {
    pub const KIND: &str = "built-in";

    pub fn name(self) -> &'static str {
        match self {
            Self::Starts => "The topology starts and emits setup_complete",
            Self::CommandsPass => "Commands exit 0",
            Self::Expectations => "Steps get the results that they expect",
            Self::Conforms => "The system's state is the model's",
            Self::NoExit => "No container exits or runs out of memory unprovoked",
            Self::NoFatalLine => "No log has a fatal line",
            Self::Recovers => "The system recovers after healing",
        }
    }
}

#[derive(Default)]
pub struct Findings {
    /// The one that is being judged, from 0.
    pub timeline: usize,
    pub doubts: IndexSet<String>,
    pub warnings: IndexSet<String>,
    pub notes: IndexSet<String>,
    /// Failures that have not been announced.
    pub news: Vec<String>,
    /// Of built-in properties, in the order that they were found.
    pub violations: Vec<(BuiltIn, Counterexample)>,
    /// How often each built-in property was true, and how often false.
    tallies: BTreeMap<BuiltIn, (usize, usize)>,
    pub histories: Vec<CheckedHistory>,
    pub traces: Vec<CheckedTrace>,
    pub conformed: usize,
    pub divergence: Option<Divergence>,
    pub faults_in_effect: usize,
    pub fault_tallies: BTreeMap<crate::schedule::FaultKind, super::faults::Tally>,
    pub commands_found: usize,
}

impl Findings {
    pub fn doubt(&mut self, reason: impl Into<String>) {
        self.doubts.insert(reason.into());
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn moment(&self, seconds: f64, service: &str, detail: String) -> Counterexample {
        Counterexample { timeline: self.timeline, seconds, service: service.to_owned(), detail, logs: String::new() }
    }

    pub fn held(&mut self, property: BuiltIn) {
        self.tallies.entry(property).or_default().0 += 1;
    }

    pub fn violated(&mut self, property: BuiltIn, seconds: f64, service: &str, detail: String) {
        self.news.push(detail.lines().next().unwrap_or_default().to_owned());
        let (_, falses) = self.tallies.entry(property).or_default();
        *falses += 1;
        if *falses <= MOST_KEPT_VIOLATIONS {
            self.violations.push((property, self.moment(seconds, service, detail)));
        }
    }

    /// Only those that were checked.
    pub fn built_in_properties(&mut self) -> Vec<Property> {
        self.violations.sort_by(|(_, a), (_, b)| a.seconds.total_cmp(&b.seconds));
        let property = |(property, (trues, falses)): (&BuiltIn, &(usize, usize))| Property {
            name: property.name().into(),
            kind: BuiltIn::KIND.into(),
            status: if *falses == 0 { Status::Passed } else { Status::Failed },
            summary: format!("{trues} true, {falses} false"),
            counterexample: self.violations.iter().find(|(other, _)| other == property).map(|(_, first)| first.clone()),
        };
        self.tallies.iter().map(property).collect()
    }
}
