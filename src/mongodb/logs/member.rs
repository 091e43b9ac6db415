//! One member's lines, from all of its files, as events.

use super::file::LogFile;
use super::line::{ConfigMember, Said};
use crate::check::trace::observed::{Event, Member, OpTime, What};

/// `files` are in order of time.
pub fn member(config: &ConfigMember, files: &[&LogFile]) -> Member {
    let mut events: Vec<Event> = Vec::new();
    let (mut state, mut term) = ("", 0);
    let (mut unfinished_start, mut rollback_point, mut batch_time) = (None, None, None);
    for (file, record) in files.iter().flat_map(|file| file.records.iter().map(move |record| (file, record))) {
        let mut time = record.time;
        let what = match &record.said {
            Said::ProcessStarted => {
                (state, unfinished_start, rollback_point, batch_time) = ("", Some(events.len()), None, None);
                Some(What::Started(None))
            }
            Said::InitialSync | Said::LogEnd(_) => {
                let end = if let Said::LogEnd(end) = record.said { Some(end) } else { None };
                let start = What::Started(Some(end.unwrap_or_default()));
                match (unfinished_start.take(), end) {
                    (Some(at), _) => (events[at].what = start, None).1,
                    (None, None) => Some(start),
                    // A rollback counts once the log is cut, since a kill before that undoes it.
                    (None, Some(end)) => Some(rollback_point.take().map_or(What::Fetched(end), |point: OpTime| {
                        if point == end { What::RolledBack(point) } else { What::Fetched(end) }
                    })),
                }
            }
            Said::RollbackPoint(point) => (rollback_point = Some(*point), None).1,
            Said::State(new) => match (std::mem::replace(&mut state, new), state) {
                (_, "PRIMARY") => Some(What::Won(term)),
                ("PRIMARY", _) => Some(What::SteppedDown),
                _ => None,
            },
            Said::Batch => (batch_time = Some(time), None).1,
            Said::Positions(_) | Said::Event(What::Committed(_)) if state == "STARTUP2" => None,
            Said::Positions(all) => all.iter().find(|(id, _)| *id == config.id).map(|(_, at)| What::Reported(*at)),
            Said::Event(what) => {
                match *what {
                    What::Term(new) | What::Won(new) => term = new,
                    // It may be acknowledged before it is logged as queued.
                    What::Fetched(_) => time = batch_time.take().unwrap_or(time),
                    _ => {}
                }
                Some(what.clone())
            }
            Said::Config(_) | Said::OwnHost(_) => None,
        };
        events.extend(what.map(|what| Event { time, file: file.name.clone(), line: record.line, what }));
    }
    let end = files.iter().filter_map(|file| file.last_debug_line).max().unwrap_or_default();
    let seams = files.windows(2).filter_map(|pair| Some((pair[0].span?.1, pair[1].span?.0))).collect();
    Member { host: config.host.clone(), events, end, seams }
}
