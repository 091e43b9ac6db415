//! What containers report through the Antithesis SDK's protocol.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use super::isolation::SDK_FOLDER;
use super::sandbox::Sandbox;
use crate::error::Result;

pub struct Event {
    pub service: String,
    pub message: Value,
}

impl Event {
    pub fn is_setup_complete(&self) -> bool {
        self.message["antithesis_setup"]["status"] == "complete"
    }
}

impl Sandbox {
    /// Every message so far, from every service.
    pub async fn sdk_events(&self) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let Some(any) = self.project.containers().await?.pop() else { return Ok(events) };
        let read = |found: crate::engine::Found| {
            let service = found.path.split('/').next().unwrap_or_default();
            for line in BufReader::new(found.content).split(b'\n') {
                // A line that is still being written is picked up next time.
                events.extend(
                    serde_json::from_slice(&line?).ok().map(|message| Event { service: service.into(), message }),
                );
            }
            Ok(())
        };
        self.project.engine.visit(&any.id, SDK_FOLDER, read).await?;
        Ok(events)
    }
}
