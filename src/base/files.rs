//! Reading people's text files, and writing files so that a kill leaves the old one or the new.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Context, Error, Result};

/// Marks a folder as a bundle, and lists what topo wrote there.
pub const LEDGER_FILE: &str = ".topo-ledger.json";
/// The limit for any file that topo parses or renders. Files that it only ships have none.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Reads UTF-8 text, without a byte order mark and with Unix line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let name = shown(path);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .or_input(format_args!("cannot read {name}"))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        return Err(Error::input(format!("{name} is larger than the limit of {limit} MiB")));
    }
    let text = String::from_utf8(bytes).or_input(format_args!("{name} is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// A path as its user would write it: relative when it lies in the working folder.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    match path.strip_prefix(here) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        Ok(inside) => inside.display().to_string(),
        Err(_) => path.display().to_string(),
    }
}

pub fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).or_environment(format_args!("cannot create {}", shown(path)))
}

pub fn write_atomically(path: &Path, mut content: impl Read, mode: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_folder(folder)?;
    let mut write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new().prefix(".topo-partial-").tempfile_in(folder)?;
        io::copy(&mut content, file.as_file_mut())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.persist(path)?;
        Ok(())
    };
    write().or_environment(format_args!("cannot write {}", shown(path)))
}

/// Indented JSON that ends in a newline.
pub fn pretty_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("topo's own types serialise") + "\n"
}

/// A JSON format that later releases must still open.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u64;

    /// `None` when there is no such file.
    fn load(path: &Path) -> Result<Option<Self>> {
        let damaged = format!("cannot read {}", shown(path));
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.or_input(&damaged)?,
        };
        let value: serde_json::Value = serde_json::from_slice(&bytes).or_input(&damaged)?;
        check_version(&shown(path), value["version"].as_u64(), Self::VERSION)?;
        serde_json::from_value(value).map(Some).or_input(&damaged)
    }

    fn save(&self, path: &Path) -> Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u64,
            #[serde(flatten)]
            content: &'a T,
        }
        let text = pretty_json(&Versioned { version: Self::VERSION, content: self });
        write_atomically(path, text.as_bytes(), 0o644)
    }
}

pub fn check_version(file: &str, found: Option<u64>, supported: u64) -> Result<()> {
    match found {
        Some(version) if version == supported => Ok(()),
        Some(version) if version > supported => {
            Err(Error::input(format!("{file} has format version {version}, and this topo reads up to {supported}"))
                .help("upgrade topo"))
        }
        _ => Err(Error::input(format!("{file} needs `version: {supported}`"))),
    }
}
