use indexmap::IndexMap;
use serde::Serialize;

use super::Outcome;
use super::check::history::HistoryArgs;
use super::terminal::Terminal;
use crate::base::error::{Error, Result};
use crate::check::history::access::{self, Access};
use crate::check::history::{self, Datum, History, Keep, Operation};
use crate::check::models::tigerbeetle::{self, ModelStep};
use crate::check::models::{Checker, Exhibit};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: HistoryArgs,
    #[command(subcommand)]
    query: Query,
}

#[derive(clap::Subcommand)]
enum Query {
    /// Every attempt to create or write this id, element or value
    Created {
        #[arg(value_parser = str::parse::<Datum>, allow_hyphen_values = true)]
        id: Datum,
    },
    /// Every read that returned it
    Reads {
        #[arg(value_parser = str::parse::<Datum>, allow_hyphen_values = true)]
        id: Datum,
    },
    /// Every operation on this key
    Key {
        #[arg(value_parser = str::parse::<Datum>, allow_hyphen_values = true)]
        key: Datum,
    },
    /// The model's state after the operation with this index
    State { index: i64 },
    /// TigerBeetle: the model's steps in the server's order, with what it expects and the accounts that it changes
    Steps {
        #[arg(default_value_t = 1)]
        first: usize,
        #[arg(default_value_t = 20)]
        count: usize,
    },
    /// TigerBeetle: every transfer that tried to debit this account, by its own outcome
    Debits { account: u128 },
}

#[derive(Serialize)]
struct Match<'a> {
    #[serde(flatten)]
    operation: &'a Operation,
    /// The parts of it that were asked about.
    matches: Vec<&'a Datum>,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let (history, budget) = args.source.open(Keep::Everything)?;
    match &args.query {
        Query::Created { id } => list(&history, |access| access.is_write && is_same(access.id, id), terminal),
        Query::Reads { id } => list(&history, |access| !access.is_write && is_same(access.id, id), terminal),
        Query::Key { key } => list(&history, |access| is_same(access.key, key), terminal),
        Query::Debits { account } => {
            let debits = tigerbeetle::debits(&history, *account);
            by_outcome(
                debits
                    .iter()
                    .map(|(outcome, operation, transfer)| (*outcome, Match { operation, matches: vec![transfer] })),
                terminal,
            );
        }
        Query::Steps { first, count } => {
            let steps = tigerbeetle::steps(&history, *first..first.saturating_add(*count))?;
            terminal.result(&steps, || steps.iter().map(describe_step).collect());
        }
        Query::State { index } => {
            let operation = history.operations.iter().take_while(|operation| operation.index <= *index).last();
            let operation =
                operation.ok_or_else(|| Error::input(format!("no operation had begun by index {index}")))?;
            let state = Checker::new(&history, args.source.options, budget)?.state_after(operation)?;
            let parts: IndexMap<_, _> = state.iter().map(|(name, part)| (name, part)).collect();
            #[derive(Serialize)]
            struct Answer<'a> {
                after: &'a Operation,
                state: &'a IndexMap<&'a String, &'a Datum>,
            }
            terminal.result(&Answer { after: operation, state: &parts }, || {
                let parts: String = parts.iter().map(|(name, part)| format!("  {name}: {part}\n")).collect();
                format!("After {}\n{parts}", Exhibit::from(operation))
            });
        }
    }
    Ok(None)
}

fn describe_step(ModelStep { step, timestamp, operation, expected, agrees, accounts }: &ModelStep) -> String {
    let agreement = agrees.map_or("no reply came", |agrees| if agrees { "as replied" } else { "NOT as replied" });
    let accounts: String =
        accounts.list().unwrap_or_default().iter().map(|account| format!("  account {account}\n")).collect();
    format!(
        "Step {step}, at {timestamp}: {operation}\n  the model gives {} ({agreement})\n{accounts}",
        expected.brief()
    )
}

/// A shell drops the quotes that would tell `"7"` from `7`.
fn is_same(found: &Datum, asked: &Datum) -> bool {
    found == asked || (asked.text().is_none() && found.text().is_some_and(|text| text == asked.to_string()))
}

fn list(history: &History, is_meant: impl Fn(&Access) -> bool, terminal: &Terminal) {
    let found = history.operations.iter().filter_map(|operation| {
        let accesses = access::accesses(operation);
        let mut matches: Vec<&Datum> = accesses.into_iter().filter(&is_meant).map(|access| access.within).collect();
        matches.dedup();
        (!matches.is_empty()).then_some((operation.outcome, Match { operation, matches }))
    });
    by_outcome(found, terminal);
}

fn by_outcome<'a>(found: impl Iterator<Item = (history::Outcome, Match<'a>)>, terminal: &Terminal) {
    let outcomes = [history::Outcome::Ok, history::Outcome::Info, history::Outcome::Fail];
    let mut groups: IndexMap<String, Vec<Match>> = outcomes.map(|outcome| (outcome.to_string(), Vec::new())).into();
    found.for_each(|(outcome, found)| groups[&outcome.to_string()].push(found));
    terminal.result(&groups, || {
        let line = |found: &Match| {
            let mut exhibit = Exhibit::from(found.operation);
            // Of a batch of records, only those that were asked about.
            if matches!(found.matches[0], Datum::Map(_)) {
                exhibit.text = format!(
                    "{} {}",
                    found.operation.f.escape_debug(),
                    Datum::from_iter(found.matches.iter().copied().cloned())
                );
            }
            format!("  {exhibit}\n")
        };
        let group = |(outcome, found): (&String, &Vec<Match>)| {
            format!("{outcome}: {}\n{}", found.len(), found.iter().map(line).collect::<String>())
        };
        groups.iter().map(group).collect()
    });
}
