//! Rules on one service's own keys.

use super::rules::*;
use super::{Goal, Linter};
use crate::oci::Reference;
use crate::plan::Service;
use crate::plan::compose::{is_true, text};

impl Linter<'_> {
    pub(super) fn check_services(&mut self) {
        for service in &self.plan.services {
            if service.definition["extends"]["file"].is_null() {
                self.check_image(service);
                self.check_container(service);
            } else {
                self.at_service(OTHER_COMPOSE_FILE, service, &["extends"], "this extends a service in another file");
            }
        }
    }

    fn check_image(&mut self, service: &Service) {
        let definition = &service.definition;
        let is_unresolved = self.findings.iter().any(|finding| {
            finding.rule == UNRESOLVED_VARIABLE.id
                && finding.path.strip_suffix(".image") == Some(&format!("services.{}", service.name))
        });
        match service.image.parse::<Reference>() {
            Err(_) if is_unresolved => {}
            Err(_) if service.image.is_empty() => {
                self.at_service(BAD_IMAGE, service, &[], format_args!("{} has no image", service.name))
            }
            Err(error) => self.at_service(BAD_IMAGE, service, &["image"], error.message),
            Ok(Reference { tag: Some(_), digest: Some(_), .. }) => {
                self.at_service(TAG_AND_DIGEST, service, &["image"], "this has a tag and a digest")
            }
            Ok(_) if !definition["build"].is_null() && !self.plan.builds_image(&service.image) => {
                let can_do_without = self.goal != Goal::AllImages && !definition["image"].is_null();
                self.at_service(
                    if can_do_without { UNBUILT_IMAGE } else { MISSING_BUILD },
                    service,
                    &["build"],
                    "its context or its Dockerfile is not on this machine",
                );
            }
            Ok(_) => {}
        }
        if let Some(platform) = text(&definition["platform"]).filter(|platform| {
            !["linux/amd64", "linux/x86_64", "amd64", "linux"]
                .iter()
                .any(|ok| platform == ok || platform.starts_with("linux/amd64/"))
        }) {
            self.at_service(WRONG_PLATFORM, service, &["platform"], format_args!("this is {platform}"));
        }
        if let Some(policy) = text(&definition["pull_policy"])
            .filter(|policy| !["never", "missing", "if_not_present"].contains(&policy.as_str()))
        {
            self.at_service(PULL_POLICY, service, &["pull_policy"], format_args!("this is {policy}"));
        }
    }

    fn check_container(&mut self, service: &Service) {
        let (name, definition) = (&service.name, &service.definition);
        if let Some(driver) = text(&definition["logging"]["driver"]) {
            let stays_on_host = ["journald", "json-file", "k8s-file", "local"].contains(&driver.as_str());
            self.at_service(
                if stays_on_host { LOCAL_LOGGING } else { CUSTOM_LOGGING },
                service,
                &["logging", "driver"],
                format_args!("{name} logs through {driver}"),
            );
        }
        if !is_true(&definition["init"]) {
            self.at_service(MISSING_INIT, service, &["init"], format_args!("{name} has no init process"));
        }
        let (hostname, container_name) = (text(&definition["hostname"]), text(&definition["container_name"]));
        let names =
            [("hostname", hostname.as_ref()), ("container_name", container_name.as_ref()), ("hostname", Some(name))];
        if let Some((key, Some(name))) = names.into_iter().find(|(_, name)| name.is_some_and(|name| name.contains('_')))
        {
            self.at_service(HOST_NAME, service, &[key], format_args!("{name} has an underscore"));
        } else if let (Some(hostname), Some(container_name)) = (hostname, container_name)
            && hostname != container_name
        {
            self.at_service(
                HOST_NAME,
                service,
                &["hostname"],
                format_args!("{hostname} differs from the container's name, {container_name}"),
            );
        }
    }
}
