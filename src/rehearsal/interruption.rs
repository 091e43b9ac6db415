//! The signals after which a run cleans up and ends.

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

/// Ends on Ctrl-C, when the process is asked to stop, or when its terminal closes. Listening starts at once.
pub fn interruption() -> impl Future<Output = ()> {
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
