//! Turns what the backend observes into events, and answers the programs that wait for topo.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

use tokio::time::Instant;

use super::Timeline;
use crate::backend::{Answer, Cluster, Observation};
use crate::base::error::{Context, Result};
use crate::base::files::{self, shown};
use crate::record::logs::OUTPUT_LOG;
use crate::record::trail::Seen;
use crate::record::{Event, FatalLine};
use crate::run::log_scan::LogScan;
use crate::run::sdk;
use crate::schedule::FaultKind;

const QUEUE_LENGTH: usize = 256;
/// For each service, of the lines that are tolerated and of the others. The logs are read again at the end.
const MOST_LIVE_FATAL_LINES: usize = 10;

#[derive(Default)]
pub struct Heard {
    pub is_set_up: bool,
    assertions: u64,
    pub fatal_lines: HashMap<(String, bool), usize>,
    outputs: HashMap<String, File>,
    /// How often each node has started.
    pub starts: HashMap<String, usize>,
}

impl<C: Cluster> Timeline<'_, C> {
    /// Ends once observing has stopped, with everything read.
    pub(super) async fn listen(&self) -> Result<()> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(QUEUE_LENGTH);
        let scan = LogScan::new(self.run.plan, self.run.recorder.started_at);
        let take_all = async {
            while let Some(observation) = receiver.recv().await {
                self.take_observation(observation, &scan).await?;
            }
            Ok(())
        };
        tokio::try_join!(self.cluster.observe(sender), take_all)?;
        self.emit(Event::MessagesRead { assertions: self.heard.borrow().assertions });
        Ok(())
    }

    async fn take_observation(&self, observation: Observation, scan: &LogScan) -> Result<()> {
        match observation {
            Observation::Started { node } => {
                self.notice_start(&node);
                let mut nodes = self.nodes.borrow_mut();
                nodes.exited.remove(&node);
                nodes.finished.remove(&node);
                *self.heard.borrow_mut().starts.entry(node.clone()).or_default() += 1;
                self.emit(Event::NodeStarted { service: node });
            }
            Observation::Exited { node, code } => self.take_exit(node, code),
            Observation::OutOfMemory { node } => self.emit(Event::OutOfMemory { service: node }),
            Observation::Output { node, piece } => {
                self.notice_output(&node, &piece);
                self.keep_output(&node, &piece)?;
                scan.check_lines(&node, &piece, true).for_each(|line| self.take_fatal_line(Some(line)));
            }
            Observation::SuspectLine { node, line } => self.take_fatal_line(scan.check(&node, line.as_bytes(), false)),
            Observation::AwaitedLine { node, line } => self.notice_line(&node, &line, None),
            Observation::Covered { node, edges } => self.leave_mark(|| Seen::Edges { service: node, edges }),
            Observation::SdkLine { node, line, is_unfinished } => {
                for event in sdk::events(&node, &line, is_unfinished) {
                    self.take_message(event);
                }
            }
            Observation::SdkOutputLost { node, why } => self.emit(Event::MessagesLost { service: node, why }),
            Observation::QuietRequest { token, length } => self.stop_faults(token, length).await?,
            Observation::Arrival { token, node, point } => self.note_arrival(token, (node, point)).await?,
        }
        Ok(())
    }

    fn take_exit(&self, node: String, code: i64) {
        let mut nodes = self.nodes.borrow_mut();
        let has_ended_well = code == 0 && !nodes.held.contains(&node);
        let is_worker = self.worker.borrow().as_ref() == Some(&node);
        if has_ended_well && is_worker {
            self.say(format_args!("{node} has done its work"));
            self.work_ended.cancel();
        }
        if has_ended_well && (is_worker || self.run.plan.service(&node).is_some_and(|service| service.may_exit)) {
            nodes.finished.insert(node.clone());
        }
        nodes.exited.insert(node.clone());
        nodes.upsets.entry(node.clone()).or_default().stops += 1;
        self.emit(Event::NodeExited { service: node, code });
    }

    pub(super) fn take_message(&self, event: Event) {
        match &event {
            Event::SetupCompleted { .. } => self.heard.borrow_mut().is_set_up = true,
            Event::Asserted(assertion) => {
                self.heard.borrow_mut().assertions += 1;
                self.notice_assertion(assertion);
            }
            _ => {}
        }
        self.emit(event);
    }

    fn take_fatal_line(&self, line: Option<FatalLine>) {
        let Some(line) = line else { return };
        let mut heard = self.heard.borrow_mut();
        let count = heard.fatal_lines.entry((line.service.clone(), line.is_tolerated)).or_default();
        if *count < MOST_LIVE_FATAL_LINES {
            *count += 1;
            self.emit(Event::FatalLine(line));
        }
    }

    /// So that a run that is killed has its logs.
    fn keep_output(&self, node: &str, piece: &[u8]) -> Result<()> {
        let (outputs, path) = (&mut self.heard.borrow_mut().outputs, || self.logs.join(node).join(OUTPUT_LOG));
        if !outputs.contains_key(node) {
            files::create_folder(&self.logs.join(node))?;
            outputs.insert(node.into(), File::create(path()).or_environment(shown(&path()))?);
        }
        let written = (&outputs[node]).write_all(piece);
        written.or_environment(format_args!("cannot keep the output of {node}"))
    }

    /// Overlapping requests merge.
    async fn stop_faults(&self, token: String, length: Duration) -> Result<()> {
        let extend = || self.quiet_until.set(self.quiet_until.get().max(Instant::now() + length));
        self.say(format_args!("a command stops faults for {} s", length.as_secs_f64()));
        extend();
        self.heal(|fault| fault.kind() != FaultKind::Clock).await?;
        extend();
        self.cluster.answer(&[Answer::FaultsStopped { token }]).await
    }
}
