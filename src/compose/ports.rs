//! The short form of a port: `[[ADDRESS:]PUBLISHED:]TARGET[/PROTOCOL]`, where a port may be a range.

use std::net::IpAddr;

use serde_json::Value;

use crate::base::yaml::{Dialect, Node, scalar_text};

pub struct ShortPort<'a> {
    address: &'a str,
    published: &'a str,
    target: &'a str,
    protocol: String,
}

impl<'a> ShortPort<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.rsplitn(3, ':');
        let (last, published, address) = (parts.next()?, parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        let (target, protocol) = last.split_once('/').unwrap_or((last, ""));
        let protocol = if protocol.is_empty() { "tcp".to_owned() } else { protocol.to_lowercase() };
        let address = address.trim_matches(['[', ']']);
        let targets = count(target).filter(|_| target != "0")?;
        let is_valid = (published.is_empty() || count(published).is_some_and(|count| count == targets || targets == 1))
            && (address.is_empty() || address.parse::<IpAddr>().is_ok())
            && ["sctp", "tcp", "udp"].contains(&protocol.as_str());
        is_valid.then_some(Self { address, published, target, protocol })
    }
}

/// How many ports a port or a range is.
fn count(range: &str) -> Option<u32> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    Some(u32::from(last.parse::<u16>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
}

/// The address, the published ports, the target and the protocol of an entry of either form.
fn parts(entry: &Value) -> Option<[String; 4]> {
    let Some(text) = scalar_text(entry) else {
        let keys = [("host_ip", ""), ("published", ""), ("target", ""), ("protocol", "tcp")];
        return Some(keys.map(|(key, default)| scalar_text(&entry[key]).unwrap_or(default.into())));
    };
    let ShortPort { address, published, target, protocol } = ShortPort::parse(&text)?;
    Some([address.into(), published.into(), target.into(), protocol])
}

/// The same for entries that publish the same. Overlapping ranges are left for Compose to join.
pub fn identity(entry: &Node) -> Option<String> {
    Some(parts(&entry.value(Dialect::Compose))?.join(" "))
}

/// One fixed port of the host.
pub struct Published {
    pub address: String,
    pub port: u16,
    pub protocol: String,
}

impl Published {
    pub fn by(entry: &Value) -> Option<Self> {
        let [address, published, _, protocol] = parts(entry)?;
        Some(Self { address, port: published.parse().ok().filter(|port| *port != 0)?, protocol })
    }
}
