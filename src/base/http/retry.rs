//! Which failures are worth another try, and the bounded loop that makes it.

use std::time::{Duration, SystemTime};

use reqwest::{Response, StatusCode};

use crate::base::error::{Cause, Error, Result};
use crate::base::progress::Progress;

const MAX_ATTEMPTS: u32 = 6;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub type Attempt<T> = Result<T, Failure>;

pub struct Failure {
    pub error: Error,
    /// The least time to wait, if trying again may help.
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

impl Failure {
    pub fn passing(error: Error) -> Self {
        Self { error, retry_after: Some(Duration::ZERO) }
    }

    pub fn transport(error: reqwest::Error) -> Self {
        let is_untrusted = is_about_a_certificate(&error);
        let error = Error::environment(super::describe_failure(error));
        if is_untrusted {
            let help = "for a private certificate authority, give --ca-file";
            return error.because(Cause::UntrustedCertificate).help(help).into();
        }
        Self::passing(error)
    }
}

fn is_about_a_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error's `source` skips the error that it wraps.
    let inner = match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as &dyn std::error::Error),
        None => error.source(),
    };
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.is_some_and(is_about_a_certificate)
}

pub async fn with_retries<T, F: Future<Output = Attempt<T>>>(
    what: &str,
    progress: &dyn Progress,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let Failure { error, retry_after } = match attempt().await {
            Ok(result) => return Ok(result),
            Err(failure) => failure,
        };
        let wait = match retry_after {
            None => return Err(error.within(format_args!("cannot {what}"))),
            Some(_) if attempts == MAX_ATTEMPTS => {
                return Err(error.within(format_args!("cannot {what} in {attempts} attempts")));
            }
            Some(wait) if wait > LONGEST_WAIT => {
                return Err(error
                    .within(format_args!("cannot {what}"))
                    .because(Cause::LongWait)
                    .help(format!("it asks for a wait of {} s; try again then", wait.as_secs())));
            }
            Some(wait) => wait.max(backoff(FIRST_BACKOFF, attempts)),
        };
        progress.note(&format!("Trying again in {:.1} s to {what}: {}", wait.as_secs_f64(), error.message));
        tokio::time::sleep(wait).await;
    }
}

pub fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
}

/// `Retry-After`, in seconds or as a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = super::header(response, "retry-after")?.trim();
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.parse().map(Duration::from_secs).ok().or_else(|| httpdate::parse_http_date(text).ok().map(until))
}

/// Doubles from `first` with each attempt, counted from 1, plus up to half again at random.
pub fn backoff(first: Duration, attempt: u32) -> Duration {
    (first * 2u32.pow(attempt.min(10) - 1)).min(Duration::from_secs(30)).mul_f64(1.0 + fastrand::f64() / 2.0)
}
