//! `image.lock`: the exact packages that each request in a recipe stands for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Digest;
use super::recipe::ImagePlan;
use crate::base::catalog::{Catalog, DataFolder, Folder};
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::base::{files, yaml};

pub const LOCK_FILE: &str = "image.lock";
const VERSION: u64 = 1;
const SHA256_DIGITS: usize = 64;
const HEADING: &str = "# Written by topo. Commit it; delete an entry to take newer packages.\n";

/// Whose packages a request is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Conda,
    Debian,
    Pip,
}

impl Client {
    /// The name in a specification such as `PyYAML>=6`, spelt so that equal names compare equal.
    pub fn package_name(self, spec: &str) -> String {
        let name = spec.split(['=', '<', '>', '~', '!', '[', ':', ' ']).next().unwrap_or_default().to_lowercase();
        if self == Self::Pip { name.replace(['_', '.'], "-") } else { name }
    }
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
            [version, build, sha256] if sha256.len() == SHA256_DIGITS => {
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
    /// The requested names that are no package of their own, as Debian's `awk` is not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    provided: Vec<String>,
    /// How many packages there should be, which shows that a dependency's line was lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
    #[serde(default, deserialize_with = "yaml::or_default")]
    packages: Pins,
}

impl Solution {
    fn new(client: Client, request: &[String], packages: Pins) -> Self {
        let mut solution =
            Self { requested: request.to_vec(), provided: Vec::new(), count: Some(packages.len()), packages };
        solution.provided = solution.unpinned(client);
        solution
    }

    /// The requested packages that have no line.
    fn unpinned(&self, client: Client) -> Vec<String> {
        // pip's request starts with the interpreter that it is for.
        let specs = self.requested.iter().skip(usize::from(client == Client::Pip));
        let is_pinned = |name: &String| self.packages.keys().any(|pinned| client.package_name(pinned) == *name);
        specs.map(|spec| client.package_name(spec)).filter(|name| !is_pinned(name)).collect()
    }

    /// What it has lost since it was written, in words.
    fn loss(&self, client: Client) -> Option<String> {
        let mut unpinned = self.unpinned(client);
        unpinned.retain(|name| !self.provided.contains(name));
        if !unpinned.is_empty() {
            return Some(unpinned.join(", "));
        }
        let count = self.count.filter(|count| self.packages.len() < *count)?;
        Some(format!("{} of its {count} packages", count - self.packages.len()))
    }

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
            _ => catalog.local_path(DataFolder::BaseImages, &image.name),
        };
        Ok(Self {
            own: LockFile::read(&Folder::Disk(folder.clone()))?,
            built_in: DataFolder::BaseImages.built_in().map(|folder| LockFile::read(&folder)).collect::<Result<_>>()?,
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
        let built_in = self.built_in.iter_mut().find_map(|lock| lock.find(client, request)).cloned();
        // What was locked for another request, perhaps by one run's --mongo-version, does not displace a built-in lock.
        let takes_any = self.copies_built_in || built_in.is_none();
        let own = self.own.solutions(client);
        let exact = own.iter().position(|solution| solution.requested == request);
        let found = exact.or_else(|| own.iter().position(|solution| takes_any && solution.answers(request)));
        if let Some(position) = found {
            let Some(loss) = own[position].loss(client) else { return Ok(own[position].packages.clone()) };
            let file = files::shown(&self.folder.join(LOCK_FILE));
            progress.warn(&format!("{file} lacks {loss}, so its entry for {} is made again", describe(request)));
            own.remove(position);
        }
        let packages = match built_in {
            Some(solution) if !self.copies_built_in && found.is_none() => return Ok(solution.packages),
            Some(solution) => solution.packages,
            None => solve()?,
        };
        own.push(Solution::new(client, request, packages.clone()));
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

    fn solution(client: Client, request: &[&str], versions: &[(&str, &str)]) -> Solution {
        let pin = |version| Pin::try_from(format!("{version} b {}", "0".repeat(SHA256_DIGITS))).unwrap();
        let packages = versions.iter().map(|(name, version)| (name.to_string(), pin(version))).collect();
        Solution::new(client, &request.iter().map(ToString::to_string).collect::<Vec<_>>(), packages)
    }

    #[test]
    fn a_lost_line_is_noticed_however_the_package_was_spelt() {
        for (client, request, name) in [
            (Client::Conda, &["Bash>=5"][..], "bash"),
            (Client::Debian, &["awk", "g++:amd64=12"], "g++"),
            (Client::Pip, &["python3.12", "Ruamel_YAML[jinja2]~=0.18"], "ruamel.yaml"),
        ] {
            let whole = solution(client, request, &[(name, "1"), ("dependency", "1")]);
            let without = |name: &str| {
                let mut cut = whole.clone();
                cut.packages.remove(name);
                cut.loss(client)
            };
            assert_eq!(whole.loss(client), None);
            assert_eq!(without(name), Some(client.package_name(name)));
            assert_eq!(without("dependency").as_deref(), Some("1 of its 2 packages"));
        }
    }

    #[test]
    fn a_solution_answers_only_its_own_packages_and_versions() {
        let solution = solution(Client::Conda, &["mongodb=7.0.34"], &[("mongodb", "7.0.34"), ("openssl", "3.6")]);
        let answers = |request: &[&str]| solution.answers(&request.iter().map(ToString::to_string).collect::<Vec<_>>());
        assert!(answers(&["mongodb=7.0.34"]) && answers(&["mongodb=7.0"]) && answers(&["mongodb=7"]));
        assert!(!answers(&["mongodb=7.0.3"]) && !answers(&["openssl=3.6"]) && !answers(&["mongodb=7", "bash"]));
    }
}
