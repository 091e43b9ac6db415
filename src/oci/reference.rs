//! Image references: `[REGISTRY/]NAME[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::Digest;
use crate::base::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub registry: Option<String>,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

pub const DOCKER_HUB: &str = "registry-1.docker.io";

/// Docker Hub goes by names other than its server's.
pub fn api_host(host: &str) -> &str {
    if matches!(host, "docker.io" | "index.docker.io") { DOCKER_HUB } else { host }
}

impl Reference {
    /// The host to ask, by Docker's rules for a name without one.
    pub fn host(&self) -> &str {
        self.registry.as_deref().map_or(DOCKER_HUB, api_host)
    }

    /// That host, and the repository there.
    pub fn remote_name(&self) -> (&str, String) {
        let is_official = self.host() == DOCKER_HUB && !self.repository.contains('/');
        (self.host(), if is_official { format!("library/{}", self.repository) } else { self.repository.clone() })
    }

    /// The name without its registry and its path.
    pub fn short_name(&self) -> &str {
        crate::base::tree::split(&self.repository).1
    }

    /// The tag that an engine assumes.
    pub fn tag_or_latest(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (name, digest) = match text.split_once('@') {
                Some((name, digest)) => (name, Some(digest.parse().map_err(Error::input)?)),
                None => (text, None),
            };
            let (name, tag) = match name.rsplit_once(':') {
                Some((name, tag)) if !tag.contains('/') => (name, Some(check_tag(tag)?)),
                _ => (name, None),
            };
            let (registry, repository) = match name.split_once('/') {
                Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => {
                    (Some(check_host(host)?), rest)
                }
                _ => (None, name),
            };
            Ok(Self { registry, repository: check_repository(repository)?, tag, digest })
        };
        parse().map_err(|error: Error| error.within(format_args!("`{text}` is not an image reference")))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.registry.iter().try_for_each(|registry| write!(f, "{registry}/"))?;
        f.write_str(&self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

fn check(text: &str, pattern: &Regex, rule: &str) -> Result<String> {
    if text.len() <= 255 && pattern.is_match(text) {
        Ok(text.to_owned())
    } else {
        Err(Error::input(format!("`{}` is not {rule}", text.escape_debug())))
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

pub fn check_tag(tag: &str) -> Result<String> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\w[\w.-]{0,127}$"));
    check(tag, &TAG, "a tag: up to 128 letters, digits, `_`, `.` and `-`, not starting with `.` or `-`")
}

pub fn check_host(host: &str) -> Result<String> {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(:\d{1,5})?$"));
    check(host, &HOST, "a host name with an optional port")
}

pub fn check_repository(name: &str) -> Result<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z0-9]+(([./_]|__|-+)[a-z0-9]+)*$"));
    check(name, &NAME, "an image name: lower-case letters and digits, joined by `-`, `_`, `.` or `/`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_and_prints_back() {
        let pinned = format!("localhost:5000/a/b:v1@{}", Digest::of(""));
        let reference: Reference = pinned.parse().unwrap();
        assert_eq!((reference.registry.as_deref(), &*reference.repository), (Some("localhost:5000"), "a/b"));
        assert_eq!(reference.to_string(), pinned);
        assert_eq!("bitnami/etcd:3.5".parse::<Reference>().unwrap().registry, None);
    }

    #[test]
    fn bare_names_mean_docker_hub() {
        let assert_place = |text: &str, host, repository: &str| {
            assert_eq!(text.parse::<Reference>().unwrap().remote_name(), (host, repository.into()))
        };
        assert_place("debian:12-slim", DOCKER_HUB, "library/debian");
        assert_place("docker.io/team/app", DOCKER_HUB, "team/app");
        assert_place("localhost:5000/app", "localhost:5000", "app");
    }

    #[test]
    fn rejects_malformed_references() {
        for text in ["", "Etcd", "a@latest", "a:", "a:-b", "a//b", "a b", "../a", "a\n", "https://a.io/b"] {
            assert!(text.parse::<Reference>().is_err(), "{text:?}");
        }
    }
}
