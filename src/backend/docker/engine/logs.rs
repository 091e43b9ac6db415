//! What containers print.

use bollard::container::LogOutput;
use bollard::query_parameters::LogsOptions;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{Container, Engine, Product, podman};
use crate::base::error::{Context, Error, Result};

impl Engine {
    /// On both streams.
    pub fn output(
        &self,
        container: &Container,
        tail: Option<usize>,
        follow: bool,
    ) -> impl Stream<Item = Result<Bytes>> {
        let tail = tail.map_or("all".to_owned(), |lines| lines.to_string());
        self.logs(container, LogsOptions { follow, tail, ..Default::default() })
    }

    /// Each line starts with its time. From a second since 1970 on, it follows until the container stops.
    pub fn stamped_output(&self, container: &Container, follow_from: Option<i64>) -> impl Stream<Item = Result<Bytes>> {
        let (follow, since) =
            (follow_from.is_some(), follow_from.and_then(|second| second.try_into().ok()).unwrap_or(0));
        // Engines stamp each piece of a line that was written in pieces.
        let mut is_mid_line = false;
        let without_inner_stamp = move |piece: Bytes| {
            let stamp = piece.iter().position(|byte| *byte == b' ').filter(|_| is_mid_line && is_stamped(&piece));
            is_mid_line = !piece.ends_with(b"\n");
            piece.slice(stamp.map_or(0, |end| end + 1)..)
        };
        self.logs(container, LogsOptions { timestamps: true, follow, since, tail: "all".into(), ..Default::default() })
            .map_ok(without_inner_stamp)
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

fn is_stamped(piece: &[u8]) -> bool {
    matches!(piece, [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..])
}
