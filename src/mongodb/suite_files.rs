//! The key files and certificates that a suite's server options name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Cluster;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::tree::{self, Entry};
use crate::base::yaml::{Document, scalar_text};

const FILE_OPTIONS: [&str; 7] = [
    KEY_FILE,
    "encryptionKeyFile",
    "tlsCAFile",
    "tlsCRLFile",
    "tlsCertificateKeyFile",
    "tlsClusterCAFile",
    "tlsClusterFile",
];
const KEY_FILE: &str = "keyFile";
/// Stands for the certificates that are generated with the binaries.
const CERTIFICATE_FOLDER: &str = "${x509ObjDir}";
/// In `/scripts`. Each server copies it to `PRIVATE_FOLDER`, since it refuses a key that others can read.
pub const SHIPPED_FOLDER: &str = "keys";
pub const PRIVATE_FOLDER: &str = "/tmp/keys";

pub struct Sources<'a> {
    pub suite: &'a Document,
    pub checkout: Option<&'a Path>,
    pub binaries: Option<&'a Path>,
}

/// Ships each file with the cluster, and points its option at the copy. Returns each copy's name and its file.
pub fn gather(cluster: &mut Cluster, sources: &Sources) -> Result<Vec<(String, PathBuf)>> {
    let mut origins = Vec::new();
    let mut shipped: HashMap<String, String> = HashMap::new();
    for options in cluster.servers.iter_mut().map(|server| &mut server.flags.options) {
        let locate = |error| sources.suite.locate(&["executor", "fixture"], error);
        if options.get("tlsMode").is_some_and(|mode| mode == "requireTLS") && !cluster.is_left_to_resmoke {
            return Err(locate(
                Error::input("topo cannot form a cluster that requires TLS").help("add --resmoke-forms"),
            ));
        }
        for (option, value) in options.iter_mut().filter(|(option, _)| FILE_OPTIONS.contains(&option.as_str())) {
            let written = scalar_text(value).unwrap_or_default();
            if !shipped.contains_key(&written) {
                let (content, origin) = sources.read(option, &written).map_err(|error| locate(error.within(option)))?;
                if option == KEY_FILE {
                    cluster.key = Some(content.split_whitespace().collect());
                }
                let name = format!(
                    "{}-{}",
                    shipped.len() + 1,
                    tree::split(&written).1.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
                );
                cluster.key_files.insert(&name, Entry::text(content));
                origins.extend(origin.map(|path| (name.clone(), path)));
                shipped.insert(written.clone(), name);
            }
            *value = format!("{PRIVATE_FOLDER}/{}", shipped[&written]).into();
        }
    }
    Ok(origins)
}

impl Sources<'_> {
    fn read(&self, option: &str, written: &str) -> Result<(String, Option<PathBuf>)> {
        let (roots, rest): (Vec<PathBuf>, _) = match written.strip_prefix(CERTIFICATE_FOLDER) {
            Some(rest) => (
                self.binaries.iter().flat_map(|folder| ["x509", "bin/x509"].map(|name| folder.join(name))).collect(),
                rest,
            ),
            None => (self.checkout.map(Path::to_owned).into_iter().collect(), written),
        };
        let inside =
            tree::normalise(rest).ok_or_else(|| Error::input(format!("{written} leads out of the checkout")))?;
        if let Some(path) = roots.iter().map(|root| root.join(&inside)).find(|path| path.is_file()) {
            return Ok((files::read_text(&path)?, path.canonicalize().ok()));
        }
        // A suite repeats its key, for the shell to log in with.
        let stated = (option == KEY_FILE).then(|| key_data(&self.suite.value, written)).flatten();
        let flag = if rest == written { "--mongo-repo" } else { "x509/ in --mongo-bin" };
        stated
            .map(|key| (key, None))
            .ok_or_else(|| Error::input(format!("cannot find {written}")).help(format!("it comes from {flag}")))
    }
}

/// The checkout's files that the suite names anywhere, as in the shell's options: each as named, and where it is.
pub fn named_in(suite: &Value, checkout: &Path) -> Vec<(String, PathBuf)> {
    match suite {
        Value::Object(keys) => keys.values().flat_map(|value| named_in(value, checkout)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| named_in(item, checkout)).collect(),
        Value::String(text) => {
            let inside = tree::normalise(&text.replace(CERTIFICATE_FOLDER, "x509")).unwrap_or_default();
            let path = checkout.join(&inside).canonicalize().ok().filter(|path| path.is_file());
            Vec::from_iter(path.map(|path| (inside, path)))
        }
        _ => Vec::new(),
    }
}

fn key_data(value: &Value, key_file: &str) -> Option<String> {
    match value {
        Value::Object(keys) if value[KEY_FILE] == key_file && keys.contains_key("keyFileData") => {
            scalar_text(&value["keyFileData"])
        }
        Value::Object(keys) => keys.values().find_map(|value| key_data(value, key_file)),
        _ => None,
    }
}
