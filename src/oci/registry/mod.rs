//! A client for the OCI distribution protocol.

mod auth;
mod client;
mod credentials;
mod destination;
mod pull;
mod push;
mod refusal;

pub use client::Registry;
pub use credentials::Credentials;
pub use destination::Destination;
pub use pull::pull;
pub use push::Pusher;
