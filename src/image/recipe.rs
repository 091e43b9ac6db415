//! `image.yml`: what goes into a base image.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Reference;
use crate::catalog::Folder;
use crate::error::Result;
use crate::tree::{self, Tree};
use crate::yaml::{Document, Scalar, or_default};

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
    /// Files and folders to copy in: the path in the image, then the path beside this file.
    #[serde(deserialize_with = "or_default")]
    pub files: IndexMap<String, PathBuf>,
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
}

/// A recipe with what the topology adds to it.
#[derive(Clone, Debug)]
pub struct ImagePlan {
    pub name: String,
    pub folder: Folder,
    pub document: Document,
    pub recipe: Recipe,
    pub own_programs: Option<OwnPrograms>,
    /// Laid over the recipe, each as a layer of its own.
    pub additions: Vec<Tree>,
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
    pub fn read(name: &str, folder: Folder) -> Result<Self> {
        let document = folder.document(RECIPE_FILE)?;
        let recipe: Recipe = document.typed()?;
        recipe.validate(&document)?;
        Ok(Self { name: name.to_owned(), folder, document, recipe, own_programs: None, additions: Vec::new() })
    }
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
            if let Some(package) = environment.packages.iter().find(|package| !is_package_spec(package)) {
                return Err(document
                    .error(place, format_args!("`{package}` is not a conda-forge package"))
                    .help("write NAME, NAME=VERSION or NAME>=VERSION; channels, files and URLs are not accepted"));
            }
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

fn is_package_spec(spec: &str) -> bool {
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
        ListOr::List(packages) => (name, Environment { packages, programs: None }),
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
