//! The one error type: what happened, whose problem it is, and what to do about it.

use std::fmt::{self, Display, Write as _};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose problem an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The thing under test failed.
    Failed,
    /// Bad usage or input.
    Input,
    /// This host can never do what was asked, so a retry is pointless.
    Unsupported,
    /// Nobody can say what happened.
    Inconclusive,
    /// The engine, network, registry or API failed, and a retry is safe.
    Environment,
}

impl ErrorKind {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::Input | Self::Unsupported => 2,
            Self::Inconclusive => 3,
            Self::Environment => 4,
        }
    }
}

/// What lay behind an error, for the code that acts on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A server answered with this HTTP status.
    Status(u16),
    UntrustedCertificate,
    /// A server asked for a longer wait than topo allows.
    LongWait,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: Option<Cause>,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, cause: None, message: message.into(), help: None }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn inconclusive(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Inconclusive, message)
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Environment, message)
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn because(mut self, cause: Cause) -> Self {
        self.cause = Some(cause);
        self
    }

    /// Says what was being done, or where.
    pub fn within(mut self, context: impl Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Offers the candidate that `given` probably misspells, or else all of them.
    pub fn suggest(self, given: &str, candidates: impl IntoIterator<Item: AsRef<str>>) -> Self {
        const MOST_LISTED: usize = 30;
        let candidates: Vec<_> = candidates.into_iter().collect();
        let names: Vec<&str> = candidates.iter().map(AsRef::as_ref).collect();
        match closest(given, names.iter().copied()) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None if names.is_empty() || names.len() > MOST_LISTED => self,
            None => self.help(format!("choose from: {}", names.join(", "))),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "\n  help: {help}"),
            None => Ok(()),
        }
    }
}

/// The candidate that `given` is most likely a misspelling of.
pub fn closest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given: String = given.to_lowercase().chars().take(100).collect();
    candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&given, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= (name.len() / 3).max(1))
        .min()
        .map(|(_, name)| name)
}

/// An error and its causes on one line.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

/// Turns a library's error into ours, with what was being attempted.
pub trait Context<T> {
    fn or_input(self, attempt: impl Display) -> Result<T>;
    fn or_environment(self, attempt: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn or_input(self, attempt: impl Display) -> Result<T> {
        self.map_err(|error| Error::input(describe(&error)).within(attempt))
    }

    fn or_environment(self, attempt: impl Display) -> Result<T> {
        self.map_err(|error| Error::environment(describe(&error)).within(attempt))
    }
}
