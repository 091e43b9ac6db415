//! `image.lock`: the exact packages that each request in a recipe stands for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Digest;
use super::recipe::ImagePlan;
use crate::catalog::{Catalog, Folder, Shelf};
use crate::error::Result;
use crate::files;
use crate::progress::Progress;
use crate::yaml;

const LOCK_FILE: &str = "image.lock";
const VERSION: u64 = 1;
const HEADING: &str = "# Written by topo. Commit it; delete an entry to take newer packages.\n";

/// Whose packages a request is for.
#[derive(Clone, Copy)]
pub enum Client {
    Conda,
    Debian,
    Pip,
}

/// Packages by name.
pub type Pins = BTreeMap<String, Pin>;

/// Written on one line, as `VERSION BUILD SHA256`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pin {
    pub version: String,
    pub build: String,
    pub sha256: String,
}

impl TryFrom<String> for Pin {
    type Error = &'static str;

    fn try_from(line: String) -> Result<Self, Self::Error> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [version, build, sha256] => {
                Ok(Self { version: version.into(), build: build.into(), sha256: sha256.into() })
            }
            _ => Err("expected a version, a build and a SHA-256"),
        }
    }
}

impl From<Pin> for String {
    fn from(pin: Pin) -> Self {
        format!("{} {} {}", pin.version, pin.build, pin.sha256)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Solution {
    requested: Vec<String>,
    packages: Pins,
}

impl Solution {
    /// The same packages were asked for, in the same words or by a version that this one has:
    /// a solution of `mongodb=7.0.34` answers `mongodb=7.0`.
    fn answers(&self, request: &[String]) -> bool {
        let has_version = |spec: &String| {
            let (name, version) = spec.split_once('=')?;
            let was_requested = self.requested.iter().any(|other| other.split('=').next() == Some(name));
            let rest = self.packages.get(name)?.version.strip_prefix(version)?;
            Some(was_requested && (rest.is_empty() || rest.starts_with('.')))
        };
        request.len() == self.requested.len()
            && request.iter().all(|spec| self.requested.contains(spec) || has_version(spec) == Some(true))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LockFile {
    version: u64,
    /// The digest of each base's linux/amd64 manifest.
    #[serde(deserialize_with = "yaml::or_default", skip_serializing_if = "BTreeMap::is_empty")]
    from: BTreeMap<String, Digest>,
    #[serde(deserialize_with = "yaml::or_default", skip_serializing_if = "Vec::is_empty")]
    conda: Vec<Solution>,
    #[serde(deserialize_with = "yaml::or_default", skip_serializing_if = "Vec::is_empty")]
    debian: Vec<Solution>,
    #[serde(deserialize_with = "yaml::or_default", skip_serializing_if = "Vec::is_empty")]
    pip: Vec<Solution>,
}

impl LockFile {
    fn read(folder: &Folder) -> Result<Self> {
        if !folder.has(LOCK_FILE) {
            return Ok(Self { version: VERSION, ..Self::default() });
        }
        let document = folder.document(LOCK_FILE)?;
        files::check_version(&document.file, document.value["version"].as_u64(), VERSION)?;
        document.typed()
    }

    fn solutions(&mut self, client: Client) -> &mut Vec<Solution> {
        match client {
            Client::Conda => &mut self.conda,
            Client::Debian => &mut self.debian,
            Client::Pip => &mut self.pip,
        }
    }

    fn find(&mut self, client: Client, request: &[String]) -> Option<&Solution> {
        self.solutions(client).iter().find(|solution| solution.answers(request))
    }
}

/// One image's lock in the working folder, backed by the built-in locks.
pub struct Lock {
    folder: PathBuf,
    own: LockFile,
    built_in: Vec<LockFile>,
    /// A user's recipe must not change when topo's own locks do, so it copies what it borrows.
    copies_built_in: bool,
}

impl Lock {
    pub fn open(image: &ImagePlan, catalog: &Catalog) -> Result<Self> {
        let folder = match &image.folder {
            Folder::Disk(folder) => folder.clone(),
            _ => catalog.local_path(Shelf::BaseImages, &image.name),
        };
        Ok(Self {
            own: LockFile::read(&Folder::Disk(folder.clone()))?,
            built_in: Shelf::BaseImages.built_in().map(|folder| LockFile::read(&folder)).collect::<Result<_>>()?,
            copies_built_in: !image.folder.is_built_in(),
            folder,
        })
    }

    /// The packages locked for `request`. A new request is solved and recorded.
    pub fn pins(
        &mut self,
        client: Client,
        request: &[String],
        progress: &dyn Progress,
        solve: impl FnOnce() -> Result<Pins>,
    ) -> Result<Pins> {
        if let Some(solution) = self.own.find(client, request) {
            return Ok(solution.packages.clone());
        }
        let packages = match self.built_in.iter_mut().find_map(|lock| lock.find(client, request)) {
            Some(solution) if !self.copies_built_in => return Ok(solution.packages.clone()),
            Some(solution) => solution.packages.clone(),
            None => solve()?,
        };
        self.own.solutions(client).push(Solution { requested: request.to_vec(), packages: packages.clone() });
        self.save(&describe(request), progress).map(|()| packages)
    }

    pub fn base(&self, reference: &str) -> Option<Digest> {
        self.own.from.get(reference).copied()
    }

    pub fn pin_base(&mut self, reference: &str, digest: Digest, progress: &dyn Progress) -> Result<()> {
        self.own.from = [(reference.to_owned(), digest)].into();
        self.save(reference, progress)
    }

    fn save(&self, what: &str, progress: &dyn Progress) -> Result<()> {
        let path = self.folder.join(LOCK_FILE);
        let text = HEADING.to_owned() + &yaml::emit(&serde_json::json!(self.own));
        files::write_atomically(&path, text.as_bytes(), 0o644)?;
        progress.note(&format!("Locked {what} in {}", files::shown(&path)));
        Ok(())
    }
}

fn describe(request: &[String]) -> String {
    match request {
        [first, second, rest @ ..] if rest.len() > 4 => format!("{first}, {second} and {} more", rest.len()),
        _ => request.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_solution_answers_only_its_own_packages_and_versions() {
        let pin = |line: &str| Pin::try_from(line.to_owned()).unwrap();
        let packages = [("mongodb".into(), pin("7.0.34 b s")), ("openssl".into(), pin("3.6 b s"))].into();
        let solution = Solution { requested: vec!["mongodb=7.0.34".into()], packages };
        let answers = |request: &[&str]| solution.answers(&request.iter().map(ToString::to_string).collect::<Vec<_>>());
        assert!(answers(&["mongodb=7.0.34"]) && answers(&["mongodb=7.0"]) && answers(&["mongodb=7"]));
        assert!(!answers(&["mongodb=7.0.3"]) && !answers(&["openssl=3.6"]) && !answers(&["mongodb=7", "bash"]));
    }
}
