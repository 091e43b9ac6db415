//! A timeline whose middle steps are chosen as it goes.

use super::Timeline;
use crate::backend::Cluster;
use crate::base::error::Result;
use crate::run::script::Guided;
use crate::schedule::{Schedule, Step};

impl<C: Cluster> Timeline<'_, C> {
    /// The record's schedule always holds the steps so far, so it replays like any other.
    pub(super) async fn follow(&self, Guided { outline, middle, guide, .. }: &Guided<'_>) -> Result<bool> {
        let (opening, closing) = outline.steps.split_at(*middle);
        let (mut taken, mut more) = (Vec::new(), opening.to_vec());
        loop {
            self.run.adopt(Schedule { steps: [&taken, &more, closing].concat(), ..(*outline).clone() })?;
            self.prepare_triggers(&more).await?;
            let numbered: Vec<(usize, &Step)> = (taken.len()..).zip(&more).collect();
            let mut rest = &numbered[..];
            while !rest.is_empty() {
                if !self.take_next(&mut rest).await? {
                    return Ok(false);
                }
            }
            taken.append(&mut more);
            if !self.work_ended.is_cancelled() {
                more = guide.next_steps(&taken, self.run.recorder.now());
            }
            if more.is_empty() {
                return self.take_all(&Vec::from_iter((taken.len()..).zip(closing))).await;
            }
        }
    }
}
