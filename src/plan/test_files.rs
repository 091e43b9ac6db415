//! What each container will have in its templates' folder, as far as that can be seen without an engine.

use std::collections::HashMap;

use super::compose::Mount;
use super::{Plan, Service, TEST_FOLDER, TestCommand};
use crate::base::error::Result;
use crate::base::json::items;
use crate::base::tree::{self, Tree};

impl Plan {
    /// One tree for each service.
    pub fn test_files(&self) -> Result<Vec<Tree>> {
        let in_images = self.images.iter().map(|image| Ok((image.reference.as_str(), image.files_below(TEST_FOLDER)?)));
        let in_images: HashMap<_, _> = in_images.collect::<Result<_>>()?;
        let of_service = |service: &Service| {
            let mut tests = in_images.get(service.image.as_str()).cloned().unwrap_or_default();
            tests.graft("", self.mounted_tests(service));
            tests
        };
        Ok(self.services.iter().map(of_service).collect())
    }

    /// Every test command, in order, unless an image may hold some that only an engine can show.
    pub fn known_commands(&self) -> Result<Option<Vec<TestCommand>>> {
        if !self.has_only_own_images() {
            return Ok(None);
        }
        let mut commands = Vec::new();
        for (service, tests) in self.services.iter().zip(self.test_files()?) {
            commands.extend(
                TestCommand::all_in(&tests).map(|command| TestCommand { service: service.name.clone(), ..command }),
            );
        }
        commands.sort();
        Ok(Some(commands))
    }

    /// Whether every image is wholly from a recipe.
    pub fn has_only_own_images(&self) -> bool {
        let is_own = |image: &str| self.images.iter().any(|own| own.reference == image && !own.has_base());
        self.services.iter().all(|service| is_own(&service.image))
    }

    fn mounted_tests(&self, service: &Service) -> Tree {
        let mut tests = Tree::default();
        for (source, at) in service.test_mounts() {
            self.files.get(&source).into_iter().for_each(|entry| tests.insert(&at, entry.clone()));
            tests.graft(&at, self.files.below(&source).map(|(path, entry)| (path, entry.clone())).collect());
        }
        tests
    }
}

impl Service {
    /// Each path of the bundle that it has in its templates' folder, and where below that.
    pub fn test_mounts(&self) -> Vec<(String, String)> {
        let place = |mount: Mount| {
            let (source, target) = (mount.bundle_path()?, tree::normalise(&mount.target)?);
            tree::overlap(&target, TEST_FOLDER).map(|(inside, at)| (tree::join(&source, inside), at.to_owned()))
        };
        items(&self.definition["volumes"]).iter().map(Mount::parse).filter_map(place).collect()
    }
}
