//! A Dockerfile and its context, for an engine to build.

mod ignore;
mod outline;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use ignore::{IgnoreRules, literal_pattern};
pub use outline::{Outline, platform_arguments};
use secrecy::SecretString;

use crate::base::error::Result;
use crate::base::files::{self, LEDGER_FILE};
use crate::base::tree::{Entry, Links, Tree};

/// The Dockerfile's name in an archive of the context, if the context does not hold it.
const SENT_DOCKERFILE: &str = ".topo.Dockerfile";
const IGNORE_FILE: &str = ".dockerignore";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DockerBuild {
    pub context: PathBuf,
    pub dockerfile: Dockerfile,
    pub arguments: BTreeMap<String, String>,
    pub target: Option<String>,
    /// The default is linux/amd64.
    pub platform: Option<String>,
    /// Each a folder's absolute path, or a URL such as `docker-image://NAME`.
    pub other_contexts: BTreeMap<String, String>,
    /// What `RUN --mount=type=secret` can ask for, by id.
    pub secrets: BTreeMap<String, BuildSecret>,
    /// Each as `docker build --ssh` takes it.
    pub ssh: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum BuildSecret {
    File(PathBuf),
    /// With the value that `.env` gives it. Without one, it comes from the shell.
    Variable(String, Option<SecretString>),
}

impl PartialEq for BuildSecret {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(a), Self::File(b)) => a == b,
            (Self::Variable(a, _), Self::Variable(b, _)) => a == b,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dockerfile {
    /// `None` if it is written in the compose file.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl Dockerfile {
    pub fn read(path: PathBuf) -> Result<Self> {
        Ok(Self { text: files::read_text(&path)?, path: Some(path) })
    }
}

/// Antithesis's key, and topo's own output, which would make each build differ from the last.
/// Neither goes into an image just because it lies in a folder that does.
pub fn is_never_shipped(path: &Path) -> bool {
    let holds_bundles = || {
        path.read_dir().is_ok_and(|mut all| all.all(|one| one.is_ok_and(|one| one.path().join(LEDGER_FILE).exists())))
    };
    let is_beside_records = || path.with_file_name(".topo").exists();
    path.to_string_lossy().ends_with(".key.json")
        || path.ends_with(".topo")
        || (path.ends_with("runs") && is_beside_records())
        || (path.ends_with("build") && is_beside_records() && holds_bundles())
        || path.join(LEDGER_FILE).exists()
}

/// What a build can see of its context.
pub struct BuildContext {
    pub files: Tree,
    /// The patterns that leave out everything else.
    pub ignore_text: String,
}

impl DockerBuild {
    pub fn platform(&self) -> &str {
        self.platform.as_deref().unwrap_or(super::manifest::PLATFORM)
    }

    pub fn outline(&self) -> Outline {
        Outline::of(self)
    }

    pub fn read_context(&self) -> Result<BuildContext> {
        self.read_part_of_context(|_| true)
    }

    /// The context's files that `COPY` and `ADD` bring straight into the image.
    pub fn copied_files(&self) -> Result<Tree> {
        let others = self.uncopied()?;
        let context = self.read_part_of_context(|path| !others.excludes(path) || others.may_admit_below(path))?;
        Ok(context.files.into_iter().filter(|(path, _)| !others.excludes(path)).collect())
    }

    /// Rules that exclude whatever is not copied straight into the image.
    fn uncopied(&self) -> Result<IgnoreRules> {
        let sources: String = self.outline().copies.iter().map(|(source, _)| format!("!/{source}\n")).collect();
        let is_everything =
            sources.lines().any(|line| crate::base::tree::normalise(&line[1..]).is_some_and(|path| path.is_empty()));
        if is_everything { Ok(IgnoreRules::default()) } else { IgnoreRules::parse("COPY", &format!("*\n{sources}")) }
    }

    fn read_part_of_context(&self, is_wanted: impl Fn(&str) -> bool) -> Result<BuildContext> {
        let (rules, ignore_text) = (self.ignore_rules()?, RefCell::new(self.ignore_file()?.unwrap_or_default().1));
        // History holds what was deleted, where no scan sees it. A stage that is left behind may still read it.
        let uncopied = self.uncopied()?;
        let is_shipped_history = |name: &str| {
            crate::base::tree::split(name).1 == ".git" && !uncopied.excludes(name) && !rules.admits_by_name(name)
        };
        let entered = Tree::read_filtered(&self.context, "", Links::Keep, |path| {
            let name = path.to_string_lossy();
            if !is_wanted(&name) || (rules.excludes(&name) && !rules.may_admit_below(&name)) {
                return false;
            }
            let is_withheld = is_never_shipped(&self.context.join(path)) || is_shipped_history(&name);
            if is_withheld {
                *ignore_text.borrow_mut() += &format!("\n/{}", literal_pattern(&name));
            }
            !is_withheld
        })?;
        // Folders that were entered only in case they held an exception come back if they did.
        let files = entered.into_iter().filter(|(path, _)| !rules.excludes(path)).collect();
        Ok(BuildContext { files, ignore_text: ignore_text.into_inner() })
    }

    /// The context with the Dockerfile in it, and the Dockerfile's path there.
    pub fn self_contained(&self, mut context: Tree) -> Result<(Tree, String)> {
        let inside = self.dockerfile.path.as_ref().and_then(|path| path.strip_prefix(&self.context).ok()?.to_str());
        if let Some(path) = inside.filter(|path| matches!(context.get(path), Some(Entry::File { .. }))) {
            return Ok((context, path.to_owned()));
        }
        // The engine drops the files that a `.dockerignore` names only if they are these two.
        let own = match context.get(IGNORE_FILE) {
            Some(Entry::File { content, .. }) => {
                String::from_utf8_lossy(&content.head(files::MAX_TEXT_BYTES)?).into_owned()
            }
            _ => IGNORE_FILE.to_owned(),
        };
        context.insert(IGNORE_FILE, Entry::text(format!("{own}\n{SENT_DOCKERFILE}\n")));
        context.insert(SENT_DOCKERFILE, Entry::text(self.dockerfile.text.clone()));
        Ok((context, SENT_DOCKERFILE.to_owned()))
    }

    pub fn ignore_rules(&self) -> Result<IgnoreRules> {
        let (file, text) = self.ignore_file()?.unwrap_or_default();
        IgnoreRules::parse(&file, &text)
    }

    /// Its name and its text.
    fn ignore_file(&self) -> Result<Option<(String, String)>> {
        let specific = self.dockerfile.path.iter().map(|path| path.with_added_extension("dockerignore"));
        let found = specific.chain([self.context.join(IGNORE_FILE)]).find(|path| path.is_file());
        found.map(|path| Ok((files::shown(&path), files::read_text(&path)?))).transpose()
    }
}
