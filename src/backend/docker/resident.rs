//! A helper that stays, and answers requests. Asking it takes a millisecond, and starting one half a second.

use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::engine::{Attached, Container, Engine};
use super::helper::complaint;
use crate::backend::{Stream, whole_lines};
use crate::base::error::Result;

pub struct Resident {
    engine: Engine,
    container: Container,
    conversation: Mutex<Conversation>,
}

struct Conversation {
    streams: Attached,
    /// Requests are numbered, so that the answer to one that was given up is not taken for the next one's.
    requests: u64,
    pending: Vec<u8>,
    complaints: Vec<u8>,
}

#[derive(Deserialize)]
struct Reply {
    number: u64,
    answer: Value,
}

impl Resident {
    pub fn new(engine: Engine, streams: Attached) -> Self {
        let container = Container { id: streams.id.clone(), service: "a helper".into(), ..Container::default() };
        let conversation = Conversation { streams, requests: 0, pending: Vec::new(), complaints: Vec::new() };
        Self { engine, container, conversation: conversation.into() }
    }

    pub async fn ask(&self, mut request: Value) -> Result<Value> {
        let Conversation { streams, requests, pending, complaints } = &mut *self.conversation.lock().await;
        *requests += 1;
        request["number"] = (*requests).into();
        // If it has ended, its last words say why.
        let _ = streams.input.write_all(format!("{request}\n").as_bytes()).await;
        while let Some((stream, chunk)) = streams.output.try_next().await? {
            if stream == Stream::Stderr {
                complaints.extend_from_slice(&chunk);
                continue;
            }
            let lines = whole_lines(pending, &chunk);
            let mut replies = lines.iter().filter_map(|line| serde_json::from_str::<Reply>(line).ok());
            if let Some(reply) = replies.find(|reply| reply.number == *requests) {
                return Ok(reply.answer);
            }
        }
        let code = self.engine.wait(&self.container).await?;
        Err(complaint(if complaints.is_empty() { b"a helper was killed" } else { complaints }, code))
    }

    pub async fn remove(&self) -> Result<()> {
        self.engine.remove_container(&self.container.id).await
    }
}
