//! Where images are pushed: `[SCHEME://]HOST[:PORT][/PATH]`.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, Result};
use crate::base::tree;
use crate::oci::reference::{Reference, check_host, check_repository};

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// `http` or `https`, if it was written. Writing `http://` is how plain HTTP is asked for.
    pub scheme: Option<&'static str>,
    pub host: String,
    path: String,
}

impl Destination {
    pub fn repository(&self, image: &str) -> String {
        tree::join(&self.path, image)
    }

    /// The image's name here, if this is where Antithesis would look for it first.
    pub fn name_of<'a>(&self, image: &'a Reference) -> Option<&'a str> {
        match &image.registry {
            None => Some(&image.repository),
            Some(host) if *host == self.host => {
                std::path::Path::new(&image.repository).strip_prefix(&self.path).ok()?.to_str()
            }
            Some(_) => None,
        }
    }
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains('@') {
            // Not echoed, since what stands before the `@` is probably a password.
            return Err(Error::input("a registry cannot hold `@`").help("give credentials with `docker login`"));
        }
        let text = text.trim();
        let scheme = ["http", "https"].into_iter().find(|scheme| text.starts_with(&format!("{scheme}://")));
        let rest = text[scheme.map_or(0, |scheme| scheme.len() + 3)..].trim_end_matches('/');
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let parse = || {
            // Docker would take a bare word for a Docker Hub account, and publish there.
            if scheme.is_none() && !host.contains(['.', ':']) && host != "localhost" {
                return Err(Error::input(format!("`{host}` is not a host name"))
                    .help("write HOST/PATH, such as localhost:5000/tests"));
            }
            let path = if path.is_empty() { String::new() } else { check_repository(path)? };
            Ok(Self { scheme, host: check_host(host)?, path })
        };
        parse().map_err(|error| error.within(format_args!("cannot push to `{}`", text.escape_debug())))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&tree::join(&self.host, &self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_host_and_path_and_refuses_anything_doubtful() {
        let destination: Destination = "http://registry:5000/a/b/".parse().unwrap();
        assert_eq!((destination.scheme, destination.repository("c")), (Some("http"), "a/b/c".into()));
        assert_eq!(destination.to_string(), "registry:5000/a/b");
        for text in ["", "team/tests", "a.example/Upper", "a.example/../b", "ftp://a.example"] {
            assert!(text.parse::<Destination>().is_err(), "{text}");
        }
        assert!(!"me:hunter2@a.example".parse::<Destination>().unwrap_err().to_string().contains("hunter2"));
    }
}
