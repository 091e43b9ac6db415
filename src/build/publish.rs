//! Puts builds in a registry, in the order that keeps the registry usable at every moment.

use std::collections::{BTreeMap, BTreeSet};

use super::{Build, NamedImage};
use crate::error::{Error, Result};
use crate::registry::Pusher;

/// The builds to push, checked against each other.
pub struct Publication<'a> {
    builds: &'a [Build],
    /// Moving tags, each with its image. Config images are last.
    moves: Vec<(&'a NamedImage, &'a str)>,
}

impl<'a> Publication<'a> {
    /// `tag` moves for every build. Without it, each moves the tag that it was built with, if any.
    pub fn new(builds: &'a [Build], tag: Option<&'a str>) -> Result<Self> {
        let moves =
            in_order(builds).filter_map(|(build, named)| Some((named, tag.or(build.record.options.tag.as_deref())?)));
        let moves: Vec<_> = moves.collect();
        let mut targets = BTreeMap::new();
        for (named, tag) in &moves {
            if targets.insert((&named.name, tag), named.image.id()).is_some_and(|other| other != named.image.id()) {
                return Err(Error::input(format!("{}:{tag} cannot name two different images", named.name))
                    .help("push these topologies separately, with different tags or none"));
            }
        }
        Ok(Self { builds, moves })
    }

    pub fn moving_tags(&self) -> BTreeSet<&str> {
        self.moves.iter().map(|(_, tag)| *tag).collect()
    }

    pub async fn push(&self, pusher: &Pusher) -> Result<()> {
        for build in self.builds.iter().filter(|build| build.record.options.config_only) {
            for reference in BTreeSet::from_iter(build.own_images()) {
                let (name, tag) = reference.split_once(':').unwrap_or_default();
                if pusher.digest_of(name, tag).await?.is_none() {
                    return Err(Error::input(format!(
                        "{} was built with --config-only and names {reference}, which the registry lacks",
                        build.plan.name
                    ))
                    .help(format!("push a full build with --tag {tag} first")));
                }
            }
        }
        let images: Vec<_> = in_order(self.builds)
            .map(|(_, named)| (named.name.as_str(), named.image.content_tag(), &named.image))
            .collect();
        pusher.push(&images).await?;
        for (named, tag) in &self.moves {
            pusher.tag(&named.name, tag, &named.image).await?;
        }
        Ok(())
    }

    /// Reads every image back by the name that a launch gives it.
    pub async fn confirm(&self, pusher: &Pusher) -> Result<()> {
        for (_, NamedImage { name, image }) in in_order(self.builds) {
            if pusher.digest_of(name, &image.content_tag()).await? != Some(image.digest()) {
                return Err(Error::environment(format!(
                    "the registry does not serve {name}:{} as it was pushed",
                    image.content_tag()
                )));
            }
        }
        Ok(())
    }
}

/// Every service image, and then every config image.
fn in_order(builds: &[Build]) -> impl Iterator<Item = (&Build, &NamedImage)> {
    let services = builds.iter().flat_map(|build| build.service_images.iter().map(move |named| (build, named)));
    services.chain(builds.iter().map(|build| (build, &build.config_image)))
}
