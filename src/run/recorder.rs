//! Where a run's events go: to its record, to the judge and, as lines of progress, to whoever is watching.

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::base::error::{Context, Result};
use crate::base::files::shown;
use crate::base::progress::Progress;
use crate::base::verdict::Verdict;
use crate::judge::{self, Judge, Judgement};
use crate::record::{self, Counterexample, Entry, Event, EventLog, Header, Results, folder, logs};

/// How long a failure's own log lines may take to arrive.
const LAST_WORDS: Duration = Duration::from_millis(300);

pub struct Recorder<'a> {
    folder: &'a Path,
    progress: &'a dyn Progress,
    pub started_at: SystemTime,
    started: Instant,
    state: RefCell<State>,
    failed: CancellationToken,
}

struct State {
    log: EventLog,
    judge: Judge,
    count: u64,
    /// The first failure to write.
    written: io::Result<()>,
}

impl<'a> Recorder<'a> {
    pub fn start(folder: &'a Path, header: Header, progress: &'a dyn Progress) -> Result<Self> {
        let state = State { log: EventLog::create(folder)?, judge: Judge::default(), count: 0, written: Ok(()) };
        let (started_at, started) = (SystemTime::now(), Instant::now());
        let recorder =
            Self { folder, progress, started_at, started, state: state.into(), failed: CancellationToken::new() };
        let started_at = humantime::format_rfc3339_millis(recorder.started_at).to_string();
        recorder.emit(Event::RunStarted(Header { started_at, ..header }));
        Ok(recorder)
    }

    /// In seconds since the run began.
    pub fn now(&self) -> f64 {
        self.started.elapsed().as_millis() as f64 / 1000.0
    }

    pub fn emit(&self, event: Event) {
        let state = &mut *self.state.borrow_mut();
        let entry = Entry { position: state.count, seconds: self.now(), event };
        state.count += 1;
        if state.written.is_ok() {
            state.written = state.log.append(&entry);
        }
        for failure in state.judge.take(entry) {
            self.say(format_args!("FAILED: {}", failure.replace(char::is_control, " ")));
            self.failed.cancel();
        }
    }

    /// Only for the failures that the judge can tell as they happen.
    pub async fn await_failure(&self) {
        self.failed.cancelled().await;
        tokio::time::sleep(LAST_WORDS).await;
    }

    /// What the verdict would be if only these events were still to come.
    pub fn verdict_after(&self, events: impl Iterator<Item = Event>) -> Result<Verdict> {
        let positions = self.state.borrow().count..;
        let more = events.zip(positions).map(|(event, position)| Entry { position, seconds: self.now(), event });
        Ok(judge::judge(record::read_events(self.folder)?.chain(more), |_, _| String::new()).results.verdict)
    }

    /// One line of live progress.
    pub fn say(&self, what: impl Display) {
        self.progress.note(&format!("{:6.1} s  {what}", self.now()));
    }

    pub fn finish(self) -> Result<Judgement> {
        self.emit(Event::RunEnded);
        let State { judge, written, .. } = self.state.into_inner();
        written.or_environment(format_args!("cannot write the events in {}", shown(self.folder)))?;
        Ok(located(judge.finish(logs_around(self.folder)), self.folder))
    }
}

/// From the events in a run's folder, however far it got.
pub fn judge_again(folder: &Path) -> Result<Judgement> {
    Ok(located(judge::judge(record::read_events(folder)?, logs_around(folder)), folder))
}

fn located(mut judgement: Judgement, folder: &Path) -> Judgement {
    judgement.results.record = shown(folder).into();
    if let Some(smoke) = &mut judgement.smoke {
        smoke.record = shown(folder).into();
    }
    judgement
}

fn logs_around(record: &Path) -> impl Fn(&Results, &Counterexample) -> String {
    move |results, failure| {
        logs::around(&folder::of_logs(record, failure.timeline).join(&failure.service), results.moment(failure.seconds))
    }
}
