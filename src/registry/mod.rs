//! A client for the OCI distribution protocol.

mod auth;
mod client;
mod credentials;
mod destination;
mod failure;
mod push;

pub use client::Registry;
pub use credentials::Credentials;
pub use destination::Destination;
pub use push::Pusher;
