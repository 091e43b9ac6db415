//! One line of a structured mongod log. The ids were confirmed on 7.0, 8.0 and 8.3.

use std::borrow::Cow;
use std::time::UNIX_EPOCH;

use serde::Deserialize;

use crate::check::trace::observed::{Milliseconds, OpTime, What};

/// What every line has, found without parsing the rest, which is most of a log's bytes.
pub struct Head<'a> {
    pub date: &'a str,
    pub severity: &'a str,
    pub id: u32,
    pub json: &'a [u8],
}

#[derive(Clone, Debug)]
pub enum Said {
    Event(What),
    ProcessStarted,
    InitialSync,
    /// After a start or a rollback.
    LogEnd(OpTime),
    State(String),
    /// A batch arrived. Its term is in a later line.
    Batch,
    Positions(Vec<(i64, OpTime)>),
    RollbackPoint(OpTime),
    Config(Box<Config>),
    OwnHost(String),
}

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    #[serde(rename = "_id")]
    pub name: String,
    pub members: Vec<ConfigMember>,
    #[serde(default)]
    pub settings: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMember {
    #[serde(rename = "_id")]
    pub id: i64,
    pub host: String,
    pub votes: u8,
    #[serde(default)]
    pub arbiter_only: bool,
}

impl<'a> Head<'a> {
    /// Anything may stand before the JSON, as it does in resmoke's and Docker's output.
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let json = &line[memchr::memchr_iter(b'{', line).find(|at| line[*at..].starts_with(b"{\"t\""))?..];
        let start = &json[..json.len().min(160)];
        let start = std::str::from_utf8(start).or_else(|cut| std::str::from_utf8(&start[..cut.valid_up_to()])).ok()?;
        // The keys come in a fixed order: t, $date, s, c, id.
        let mut parts = start.split('"');
        let (date, severity) = (parts.nth(3).filter(|key| *key == "$date").and(parts.nth(1))?, parts.nth(3)?);
        let id =
            parts.nth(5).filter(|key| *key == "id").and(parts.next())?.trim_matches([':', ',', ' ']).parse().ok()?;
        Some(Self { date, severity, id, json })
    }

    pub fn time(&self) -> Option<Milliseconds> {
        let (local, zone) = self.date.split_at_checked(23)?;
        let minutes = |hours: &str, minutes: &str| Some(60 * hours.parse::<i64>().ok()? + minutes.parse::<i64>().ok()?);
        let offset = zone.get(1..).and_then(|digits| digits.split_once(':')).map_or(Some(0), |(h, m)| minutes(h, m))?;
        let local = humantime::parse_rfc3339_weak(local).ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as i64;
        Some(local - 60_000 * if zone.starts_with('-') { -offset } else { offset })
    }

    /// `None` for a line that does not matter, and `Some(None)` for one that does and cannot be read.
    pub fn said(&self) -> Option<Option<Said>> {
        let attributes = || serde_json::from_slice::<Line>(self.json).ok().map(|line| line.attr);
        let event = |what: Option<What>| what.map(Said::Event);
        Some(match self.id {
            4615611 => Some(Said::ProcessStarted),
            21164 => Some(Said::InitialSync),
            21270 => Some(Said::Batch),
            21331 => event(Some(What::Writable)),
            21544 => attributes().and_then(|it| it.top_of_oplog).map(|at| Said::LogEnd(at.into())),
            21110 => attributes().and_then(|it| it.last_applied_op_time).map(|at| Said::LogEnd(at.into())),
            21607 => attributes().and_then(|it| it.common_point_op_time).map(|at| Said::RollbackPoint(at.into())),
            21358 => attributes().and_then(|it| it.new_state).map(Said::State),
            21392 => attributes().and_then(|it| it.config).map(Said::Config),
            21393 => attributes().and_then(|it| it.host_and_port).map(Said::OwnHost),
            21587 => attributes().and_then(|it| it.command_request).map(|request| {
                Said::Positions(
                    request.optimes.into_iter().map(|it| (it.member_id, it.applied_op_time.into())).collect(),
                )
            }),
            21827 => event(attributes().and_then(|it| it.new_term).map(|term| What::Term(term_of(term)))),
            21450 => event(attributes().and_then(|it| it.term).map(|term| What::Won(term_of(term)))),
            22549 => event(attributes().and_then(|it| it.repl_op_time).map(|at| What::Wrote(at.into()))),
            21096 => event(attributes().and_then(|it| it.last_op_time_fetched).map(|at| What::Fetched(at.into()))),
            21826 => event(attributes().and_then(|it| op_time_in(&it.committed?)).map(What::Committed)),
            23980 => {
                let Some((request, response)) = attributes().and_then(|it| it.request.zip(it.response)) else {
                    return Some(None);
                };
                if request.contains("dryRun: true") || !response.contains("voteGranted: true") {
                    return None;
                }
                event(vote_in(&request))
            }
            _ => return None,
        })
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    attr: Attributes<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attributes<'a> {
    top_of_oplog: Option<Logged>,
    last_applied_op_time: Option<Logged>,
    common_point_op_time: Option<Logged>,
    repl_op_time: Option<Logged>,
    last_op_time_fetched: Option<Logged>,
    #[serde(borrow, rename = "_lastCommittedOpTimeAndWallTime")]
    committed: Option<Cow<'a, str>>,
    command_request: Option<Report>,
    config: Option<Box<Config>>,
    new_state: Option<String>,
    host_and_port: Option<String>,
    request: Option<String>,
    response: Option<String>,
    new_term: Option<i64>,
    term: Option<i64>,
}

#[derive(Deserialize)]
struct Report {
    optimes: Vec<Position>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    member_id: i64,
    applied_op_time: Logged,
}

#[derive(Deserialize)]
struct Logged {
    ts: Timestamp,
    t: i64,
}

#[derive(Deserialize)]
enum Timestamp {
    #[serde(rename = "$timestamp")]
    Parts { t: u32, i: u32 },
}

impl From<Logged> for OpTime {
    fn from(Logged { ts: Timestamp::Parts { t: seconds, i: increment }, t }: Logged) -> Self {
        op_time(t, seconds, increment)
    }
}

fn term_of(logged: i64) -> u32 {
    logged.try_into().unwrap_or(0)
}

fn op_time(term: i64, seconds: u32, increment: u32) -> OpTime {
    if term > 0 { OpTime { term: term_of(term), seconds, increment } } else { OpTime::default() }
}

fn number_after<T: std::str::FromStr>(text: &str, label: &str) -> Option<T> {
    text.split_once(label)?.1.split([',', ' ', ')']).next()?.parse().ok()
}

/// The first `{ ts: Timestamp(1, 2), t: 3 }`.
fn op_time_in(text: &str) -> Option<OpTime> {
    let text = &text[text.find("Timestamp(")?..];
    Some(op_time(number_after(text, "), t: ")?, number_after(text, "(")?, number_after(text, ", ")?))
}

fn vote_in(request: &str) -> Option<What> {
    let (term, candidate) = (number_after(request, ", term: ")?, number_after(request, "candidateIndex: ")?);
    Some(What::Voted { term, candidate, candidate_end: op_time_in(request)? })
}
