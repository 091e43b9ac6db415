//! `image.yml`: what goes into a base image.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Reference;
use super::dockerfile::{DockerBuild, Dockerfile, is_never_shipped};
use crate::base::catalog::Folder;
use crate::base::error::{Error, Result};
use crate::base::tree::{self, Entry, Links, Tree};
use crate::base::yaml::{Document, Scalar, or_default};

pub const RECIPE_FILE: &str = "image.yml";

/// A base image. Nothing in it is executed, so building it needs no engine.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// An image in a registry to extend. The default is scratch.
    pub from: Option<String>,
    /// conda-forge packages: a list, installed in /opt/conda, or several environments by name,
    /// each installed in /opt/NAME.
    #[serde(deserialize_with = "environments")]
    #[schemars(with = "ListOr<IndexMap<String, ListOr<Environment>>>", skip_serializing_if = "IndexMap::is_empty")]
    pub conda: IndexMap<String, Environment>,
    /// Debian packages of the host's release. They need an amd64 host with apt.
    #[serde(deserialize_with = "or_default")]
    pub debian: Vec<String>,
    /// Python packages, as linux/amd64 wheels, for the Python that the image has.
    #[serde(deserialize_with = "or_default")]
    pub pip: Vec<String>,
    /// Files and folders to copy in: the path in the image, then the path beside this file.
    #[serde(deserialize_with = "or_default")]
    pub files: IndexMap<String, PathBuf>,
    /// Programs that the user must supply with --binary, each with advice on where to get it.
    #[serde(deserialize_with = "or_default")]
    pub binaries: IndexMap<String, String>,
    /// Environment variables.
    #[serde(deserialize_with = "or_default")]
    pub env: BTreeMap<String, Scalar>,
}

/// Packages that are solved together and become one layer.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    /// Names, or specifications such as `python=3.12`.
    pub packages: Vec<String>,
    /// Keep only these programs of `bin/`. The default is all of them.
    pub programs: Option<Vec<String>>,
    /// Leave out the files that these globs match, such as `lib/libtk*`.
    #[serde(default, deserialize_with = "or_default")]
    pub without: Vec<String>,
}

/// A recipe with what the topology adds to it.
#[derive(Clone, Debug)]
pub struct ImagePlan {
    pub name: String,
    /// What services call it.
    pub reference: String,
    pub folder: Folder,
    /// If there is one, it stands in for the recipe.
    pub docker_build: Option<DockerBuild>,
    pub document: Document,
    pub recipe: Recipe,
    pub own_programs: Option<OwnPrograms>,
    /// Laid over the recipe, each as a layer of its own.
    pub additions: Vec<Tree>,
    /// Why it can be planned but not built.
    pub refusal: Option<Error>,
}

/// A folder whose programs replace the conda environments that list them.
#[derive(Clone, Debug)]
pub struct OwnPrograms {
    pub folder: PathBuf,
    pub required: Vec<String>,
    /// conda packages for the libraries that such programs expect of a system.
    pub libraries: Vec<String>,
}

impl ImagePlan {
    /// Reads an entry of `base_images/`.
    pub fn read(name: &str, folder: Folder) -> Result<Self> {
        if let (Folder::Disk(context), false) = (&folder, folder.has(RECIPE_FILE)) {
            let path = context.join("Dockerfile");
            folder.fence().check(&path)?;
            let build =
                DockerBuild { context: context.clone(), dockerfile: Dockerfile::read(path)?, ..DockerBuild::default() };
            return Ok(Self::of_docker_build(name, folder, build));
        }
        let document = folder.document(RECIPE_FILE)?;
        let recipe: Recipe = document.typed()?;
        recipe.validate(&document)?;
        Ok(Self { document, recipe, ..Self::empty(name, folder) })
    }

    pub fn of_docker_build(name: &str, folder: Folder, build: DockerBuild) -> Self {
        Self { docker_build: Some(build), ..Self::empty(name, folder) }
    }

    fn empty(name: &str, folder: Folder) -> Self {
        let (document, recipe, docker_build, own_programs, additions, refusal) = Default::default();
        Self {
            name: name.into(),
            reference: name.into(),
            folder,
            document,
            recipe,
            docker_build,
            own_programs,
            additions,
            refusal,
        }
    }

    /// Whether it starts from someone else's image.
    pub fn has_base(&self) -> bool {
        self.recipe.from.is_some() || self.docker_build.is_some()
    }

    /// One tree for each entry of the recipe's `files` that `wanted` accepts by its target.
    pub fn recipe_files(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Tree>> {
        let read = |target: &str, source: &PathBuf| match &self.folder {
            Folder::Disk(folder) => {
                self.folder.fence().check(&folder.join(source))?;
                read_copy(&folder.join(source), target)
            }
            built_in => {
                let mut tree = Tree::default();
                tree.graft(target.trim_matches('/'), built_in.tree(&source.to_string_lossy())?);
                Ok(tree)
            }
        };
        let files = self.recipe.files.iter().filter(|(target, _)| wanted(target));
        files
            .map(|(target, source)| {
                read(target, source).map_err(|error| self.document.locate(&["files", target], error))
            })
            .collect()
    }

    /// What the image will hold below `folder`, as far as that is known without building it.
    pub fn files_below(&self, folder: &str) -> Result<Tree> {
        let is_related =
            |target: &str| tree::normalise(target).is_some_and(|target| tree::overlap(&target, folder).is_some());
        let mut trees = self.recipe_files(is_related)?;
        if let Some(build) = &self.docker_build {
            let (rules, may_chmod) = (build.ignore_rules()?, build.dockerfile.text.contains("chmod"));
            let copies = build
                .outline()
                .copies
                .into_iter()
                .filter(|(_, target)| target.starts_with("/opt/") && is_related(target));
            for (source, target) in copies.filter(|(source, _)| build.context.join(source).exists()) {
                let inside = tree::normalise(&target).unwrap_or_default();
                let is_sent = |(path, _): &(String, Entry)| {
                    let below = path.strip_prefix(&inside).unwrap_or_default();
                    !rules.excludes(&tree::normalise(&format!("{source}/{below}")).unwrap_or_default())
                };
                let assume_run_bit = |(path, entry)| match entry {
                    Entry::File { content, executable } => {
                        (path, Entry::File { content, executable: executable || may_chmod })
                    }
                    other => (path, other),
                };
                trees.push(
                    read_copy(&build.context.join(&source), &target)?
                        .into_iter()
                        .filter(is_sent)
                        .map(assume_run_bit)
                        .collect(),
                );
            }
        }
        let all = trees.iter().chain(&self.additions);
        Ok(all.flat_map(|tree| tree.below(folder)).map(|(path, entry)| (path, entry.clone())).collect())
    }
}

/// A file whose target ends in `/` keeps its name.
pub fn read_copy(source: &Path, target: &str) -> Result<Tree> {
    let mut place = tree::normalise(target).ok_or_else(|| Error::input(format!("{target} leads out of the image")))?;
    if target.ends_with('/') && source.is_file() {
        place = tree::join(&place, &source.file_name().unwrap_or_default().to_string_lossy());
    }
    Tree::read_filtered(source, &place, Links::Keep, |path| {
        !path.ends_with(".git") && !is_never_shipped(&source.join(path))
    })
}

impl Recipe {
    pub fn base(&self) -> Result<Option<Reference>> {
        self.from.as_deref().filter(|from| *from != "scratch").map(str::parse).transpose()
    }

    fn validate(&self, document: &Document) -> Result<()> {
        self.base().map_err(|error| document.locate(&["from"], error))?;
        for (name, environment) in &self.conda {
            let place = if document.value["conda"].is_array() { &["conda"][..] } else { &["conda", name] };
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                return Err(document.error(place, "an environment's name may hold letters, digits, `-` and `_`"));
            }
            super::conda::globs(&environment.without)
                .map_err(|error| document.locate(&["conda", name, "without"], error))?;
            if let Some(package) = environment.packages.iter().find(|package| !is_package_spec(package)) {
                return Err(document
                    .error(place, format_args!("`{package}` is not a conda-forge package"))
                    .help("write NAME, NAME=VERSION or NAME>=VERSION; channels, files and URLs are not accepted"));
            }
        }
        if let Some(package) = self.debian.iter().find(|package| !is_package_spec(&package.replace(':', ""))) {
            return Err(document
                .error(&["debian"], format_args!("`{package}` is not a Debian package"))
                .help("write NAME or NAME=VERSION"));
        }
        if let Some(package) = self.pip.iter().find(|package| !is_package_spec(&package.replace(['[', ']'], ""))) {
            return Err(document
                .error(&["pip"], format_args!("`{package}` is not a Python package"))
                .help("write NAME or NAME==VERSION"));
        }
        if let Some(path) = self.files.keys().find(|path| !path.starts_with('/') || tree::normalise(path).is_none()) {
            return Err(document.error(&["files", path], "a path in the image must be absolute and stay inside it"));
        }
        match self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            Some(name) => Err(document.error(&["env", name], "this is not a variable's name")),
            None => Ok(()),
        }
    }
}

pub fn is_package_spec(spec: &str) -> bool {
    spec.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && spec.chars().all(|c| c.is_ascii_alphanumeric() || "_-.=<>!~*,|+ ".contains(c))
}

fn environments<'de, D: Deserializer<'de>>(from: D) -> Result<IndexMap<String, Environment>, D::Error> {
    let named = match Option::<ListOr<IndexMap<String, ListOr<Environment>>>>::deserialize(from)? {
        None => IndexMap::new(),
        Some(ListOr::List(packages)) => IndexMap::from([("conda".to_owned(), ListOr::List(packages))]),
        Some(ListOr::Mapping(named)) => named,
    };
    let environments = named.into_iter().map(|(name, form)| match form {
        ListOr::List(packages) => (name, Environment { packages, ..Environment::default() }),
        ListOr::Mapping(environment) => (name, environment),
    });
    Ok(environments.filter(|(_, environment)| !environment.packages.is_empty()).collect())
}

/// A list of packages, or a mapping that says more.
#[derive(JsonSchema)]
#[serde(untagged)]
enum ListOr<T> {
    List(Vec<String>),
    Mapping(T),
}

// By hand, because serde's untagged enums hide which key was misspelt.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for ListOr<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = ListOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of packages or a mapping")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(SeqAccessDeserializer::new(list)).map(ListOr::List)
            }

            fn visit_map<A: MapAccess<'de>>(self, mapping: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(mapping)).map(ListOr::Mapping)
            }
        }

        from.deserialize_any(Either(std::marker::PhantomData))
    }
}
