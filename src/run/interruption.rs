//! The signals after which a run cleans up and ends.

use std::time::Duration;

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, Result};

#[derive(Clone, Default)]
pub struct Interruption(CancellationToken);

impl Interruption {
    /// From now on those signals no longer end the process.
    pub fn on_signals() -> Self {
        let (interruption, signal) = (Self::default(), first_signal());
        let trigger = interruption.clone();
        tokio::spawn(async move {
            signal.await;
            trigger.interrupt();
        });
        interruption
    }

    /// One that comes with this one, and may come sooner.
    pub fn child(&self) -> Self {
        Self(self.0.child_token())
    }

    pub fn interrupt(&self) {
        self.0.cancel();
    }

    pub fn has_come(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Drops `work` if it is still going `grace` after the interruption.
    pub async fn unless_interrupted<T>(&self, grace: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let interrupted = async {
            self.0.cancelled().await;
            tokio::time::sleep(grace).await;
        };
        tokio::select! {
            biased;
            () = interrupted => Err(Error::inconclusive("interrupted")),
            // Ctrl-C also reaches the programs that the work runs, and makes them fail.
            outcome = work => outcome.map_err(|error| if self.has_come() { Error::inconclusive("interrupted") } else { error }),
        }
    }
}

/// Ends on Ctrl-C, when the process is asked to stop, or when its terminal closes. Listening starts at once.
fn first_signal() -> impl Future<Output = ()> {
    let hangup = Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind));
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut listeners: Vec<_> = kinds.map(|kind| signal(kind).expect("these signals can be caught")).collect();
    async move {
        select_all(listeners.iter_mut().map(|listener| Box::pin(listener.recv()))).await;
    }
}

/// `nohup` ignores SIGHUP so that the run outlives its terminal, and listening would undo that.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (kind.as_raw_value() - 1)) != 0)
}
