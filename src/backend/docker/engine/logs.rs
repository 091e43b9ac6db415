//! What containers print.

use std::time::Duration;

use bollard::container::LogOutput;
use bollard::query_parameters::LogsOptions;
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Container, Engine, Product, podman};
use crate::base::error::{Context, Error, Result};

/// A batch of lines is passed on at this size, or this long after the one before.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_TIME: Duration = Duration::from_millis(5);

impl Engine {
    /// On both streams.
    pub fn output(
        &self,
        container: &Container,
        tail: Option<usize>,
        follow: bool,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        self.batched(container, LogsOptions { follow, tail: count(tail), ..Default::default() })
    }

    /// Each line starts with its time. From a second since 1970 on, it follows until the container stops.
    pub fn stamped_output(
        &self,
        container: &Container,
        tail: Option<usize>,
        follow_from: Option<i64>,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        let (follow, since) =
            (follow_from.is_some(), follow_from.and_then(|second| second.try_into().ok()).unwrap_or(0));
        self.batched(
            container,
            LogsOptions { timestamps: true, follow, since, tail: count(tail), ..Default::default() },
        )
    }

    /// The engine sends each line apart, and handing each from the connection's thread to ours would cost more than
    /// all else. So a task beside the connection gathers them into batches.
    fn batched(&self, container: &Container, options: LogsOptions) -> impl Stream<Item = Result<Bytes>> + use<> {
        let (engine, container, (sender, mut batches)) = (self.clone(), container.clone(), mpsc::channel(1));
        let gather = async move {
            let (has_stamps, mut is_mid_line) = (options.timestamps, false);
            let (mut pieces, mut batch) = (std::pin::pin!(engine.logs(&container, options)), BytesMut::new());
            let (mut due, mut has_ended, mut failure) = (std::pin::pin!(sleep(Duration::ZERO)), false, None);
            while !(has_ended && batch.is_empty()) {
                let has_room = !has_ended && batch.len() < BATCH_BYTES;
                tokio::select! {
                    biased;
                    () = &mut due, if has_room && !batch.is_empty() => {}
                    piece = pieces.next(), if has_room => {
                        match piece {
                            // Engines stamp each piece of a line that was written in pieces.
                            Some(Ok(piece)) => {
                                batch.extend_from_slice(if has_stamps && is_mid_line { without_stamp(&piece) } else { &piece });
                                is_mid_line = !piece.ends_with(b"\n");
                            }
                            end => (has_ended, failure) = (true, end),
                        }
                        continue;
                    }
                    else => {}
                }
                let _ = sender.send(Ok(batch.split().freeze())).await;
                due.as_mut().reset(Instant::now() + BATCH_TIME);
            }
            if let Some(failure) = failure {
                let _ = sender.send(failure).await;
            }
        };
        let task = AbortOnDropHandle::new(tokio::spawn(gather));
        stream::poll_fn(move |context| {
            let _ = &task;
            batches.poll_recv(context)
        })
    }

    fn logs(&self, container: &Container, options: LogsOptions) -> impl Stream<Item = Result<Bytes>> {
        let options = LogsOptions { stdout: true, stderr: true, ..options };
        let attempt = format!("cannot read the output of {}", container.service);
        let Some(socket) = self.address.strip_prefix("unix://").filter(|_| self.identity.product == Product::Podman)
        else {
            let pieces = self.docker.logs(&container.id, Some(options));
            return pieces.map(move |piece| piece.map(LogOutput::into_bytes).or_environment(&attempt)).left_stream();
        };
        let open = async move {
            let has_terminal = self.inspect(container).await?.config.and_then(|config| config.tty) == Some(true);
            let pieces = podman::logs(socket, &container.id, &options, has_terminal).await.or_environment(&attempt)?;
            Ok::<_, Error>(pieces.map(move |piece| piece.or_environment(&attempt)))
        };
        stream::once(open).try_flatten().right_stream()
    }
}

fn count(tail: Option<usize>) -> String {
    tail.map_or("all".to_owned(), |lines| lines.to_string())
}

fn without_stamp(piece: &[u8]) -> &[u8] {
    let is_stamped = matches!(piece, [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]);
    piece.iter().position(|byte| *byte == b' ').filter(|_| is_stamped).map_or(piece, |end| &piece[end + 1..])
}
