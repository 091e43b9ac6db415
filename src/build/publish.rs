//! Puts builds in a registry, in the order that keeps the registry usable at every moment.

use std::collections::{BTreeMap, BTreeSet};

use super::{Build, NamedImage};
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::oci::registry::Pusher;
use crate::oci::{Reference, manifest};

/// The builds to push, checked against each other.
pub struct Publication<'a> {
    builds: &'a [Build],
    /// Moving tags, each with its image. Config images are last.
    moves: Vec<(&'a NamedImage, &'a str)>,
}

impl<'a> Publication<'a> {
    /// `tag` moves for every build. Without it, each moves the tag that it was built with, if any.
    pub fn new(builds: &'a [Build], tag: Option<&'a str>) -> Result<Self> {
        if let Some(build) = builds.iter().find(|build| build.plan.lacks_checker) {
            let message =
                format!("{} would go unchecked, since this topo has no checker for linux/amd64", build.plan.name);
            return Err(Error::unsupported(message).help(crate::load::NO_CHECKER_HELP));
        }
        for (_, named) in in_order(builds) {
            manifest::require_amd64(&named.image.config)
                .map_err(|error| error.within(format_args!("cannot push {}", named.name)))?;
        }
        let moves =
            in_order(builds).filter_map(|(build, named)| Some((named, tag.or(build.record.options.moving_tag())?)));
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

    pub async fn push(&self, pusher: &Pusher, progress: &dyn Progress) -> Result<()> {
        for build in self.builds {
            check_unbuilt_images(build, pusher, progress).await?;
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

/// Looks in our registry for what the compose file expects there and this push does not bring.
async fn check_unbuilt_images(build: &Build, pusher: &Pusher, progress: &dyn Progress) -> Result<()> {
    let mut unbuilt: BTreeSet<&str> = build.bundle.images().map(|(_, reference)| reference).collect();
    build.service_images.iter().for_each(|named| _ = unbuilt.remove(named.reference().as_str()));
    for written in unbuilt {
        let reference: Reference = written.parse()?;
        let Some(name) = pusher.destination.name_of(&reference) else { continue };
        let version = reference.digest.map_or(reference.tag_or_latest().to_owned(), |digest| digest.to_string());
        if pusher.digest_of(name, &version).await?.is_some() {
            continue;
        }
        let lacking = format!("{} names {written}, which the registry lacks", build.plan.name);
        if build.renamed.values().any(|own| own == written) {
            return Err(Error::input(lacking)
                .help(format!("it was built with --config-only; push a full build with --tag {version} first")));
        } else if reference.registry.is_some() {
            return Err(Error::input(lacking).help("build it into the local engine, and topo will push it"));
        }
        progress.warn(&format!("{lacking}, so Antithesis will look on Docker Hub; if it is there, write docker.io/ before it, and if not, build it first"));
    }
    Ok(())
}

/// Every service image, and then every config image.
fn in_order(builds: &[Build]) -> impl Iterator<Item = (&Build, &NamedImage)> {
    let services = builds.iter().flat_map(|build| build.service_images.iter().map(move |named| (build, named)));
    services.chain(builds.iter().map(|build| (build, &build.config_image)))
}
