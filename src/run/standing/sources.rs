//! Finds a test command's source, and what else has been edited since the cluster started.

use std::collections::BTreeSet;
use std::path::Path;

use super::{CommandOptions, Standing};
use crate::backend::docker::engine::Container;
use crate::base::error::{Error, Result};
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::tree::{Content, Entry, Tree};
use crate::build::Workspace;
use crate::build::sources::instructions_of;
use crate::bundle::{Bundle, LABEL};
use crate::plan::{ADDED_FOLDER, Plan, Service, TestCommand};

/// A running container, with its service and its templates as they are now.
pub struct Holder<'a> {
    pub container: &'a Container,
    pub service: &'a Service,
    pub templates: Tree,
}

impl Holder<'_> {
    /// `argument` is `TEMPLATE/COMMAND`, or the path of its source.
    fn source_of(&self, argument: &str) -> Option<TestCommand> {
        let file = Path::new(argument).canonicalize().ok();
        let is_meant = |(path, entry): &(&str, &Entry)| match (entry, &file) {
            _ if *path == argument => true,
            (Entry::File { content: Content::Disk { path, .. }, .. }, Some(file)) => {
                path.canonicalize().is_ok_and(|path| path == *file)
            }
            _ => false,
        };
        self.templates.iter().filter(is_meant).find_map(|(path, _)| TestCommand::at(path, &self.service.name))
    }

    /// Whether the container would have this file only from a source that topo sees.
    fn would_see_source_of(&self, path: &str, workspace: &Workspace) -> bool {
        self.service.test_mounts().iter().any(|(_, at)| Path::new(path).starts_with(at))
            || workspace.sources_of(&self.container.image).is_some_and(|built| built.templates.contains_key(path))
    }
}

impl Standing {
    /// The first of the `running` containers that holds the command. `plan` has had its replicas split.
    pub(super) async fn find_command<'a>(
        &'a self,
        options: &CommandOptions<'_>,
        plan: &'a Plan,
        running: &[&Container],
        workspace: &Workspace,
    ) -> Result<(TestCommand, Holder<'a>)> {
        let chosen = options.service.map(|name| self.container(name, 1)).transpose()?;
        let holder = |(service, templates): (&'a Service, Tree)| {
            let container = self.containers.iter().find(|container| container.service == service.name)?;
            chosen.is_none_or(|chosen| chosen.id == container.id).then_some(Holder { container, service, templates })
        };
        let holders = plan.services.iter().zip(plan.test_files()?).filter_map(holder);
        let (mut up, down): (Vec<_>, Vec<_>) =
            holders.partition(|holder| running.iter().any(|container| container.id == holder.container.id));

        let found = up.iter().enumerate().find_map(|(position, it)| Some((it.source_of(options.command)?, position)));
        if let Some((command, position)) = found {
            return Ok((command, up.swap_remove(position)));
        }
        if let Some(TestCommand { service, .. }) = down.iter().find_map(|holder| holder.source_of(options.command)) {
            return Err(Error::input(format!("{service}, which runs it, is not running"))
                .help(format!("see `topo ps`, and start it with `topo up {}`", self.name)));
        }
        // It may have been compiled, or be in someone else's image.
        for (position, holder) in up.iter().enumerate() {
            if let Some(command) = TestCommand::at(options.command, &holder.service.name)
                && !holder.would_see_source_of(options.command, workspace)
                && self.engine.has_file(holder.container, &command.path()).await?
            {
                workspace.progress.warn(&format!("topo sees no source of {command}, so it runs as its image has it"));
                return Ok((command, up.swap_remove(position)));
            }
        }
        let commands = up.iter().flat_map(|holder| TestCommand::all_in(&holder.templates));
        let known: BTreeSet<String> = commands.map(|command| command.to_string()).collect();
        let owner = options.service.unwrap_or(&self.name);
        Err(Error::input(format!("{owner} has no test command `{}`", options.command)).suggest(options.command, known))
    }

    /// In words, what has changed that is not a template. A run's cluster differs from its plan in many ways.
    pub(super) fn other_edits(&self, plan: &Plan, workspace: &Workspace) -> Result<BTreeSet<String>> {
        let (bundle, mut edits) = (Bundle::render(plan, &Default::default())?, BTreeSet::new());
        let of_templates: Vec<String> =
            plan.services.iter().flat_map(Service::test_mounts).map(|(source, _)| source).collect();
        for (path, entry) in if self.is_kept { &plan.files } else { &bundle.files }.iter() {
            let Entry::File { content, .. } = entry else { continue };
            let is_compared = content.size() <= MAX_TEXT_BYTES
                && !["debug", ADDED_FOLDER]
                    .into_iter()
                    .chain(of_templates.iter().map(String::as_str))
                    .any(|it| Path::new(path).starts_with(it));
            if is_compared && std::fs::read(self.folder.join(path)).ok() != Some(content.head(MAX_TEXT_BYTES)?) {
                edits.insert(path.to_owned());
            }
        }
        let has_other_shape = |container: &Container| container.labels.get(LABEL) != Some(&bundle.shape.short());
        if edits.is_empty() && !self.is_kept && !plan.is_hand_written() && self.containers.iter().any(has_other_shape) {
            edits.insert(plan.source.file.clone());
        }
        for container in &self.containers {
            let own = plan
                .service(&container.service)
                .and_then(|it| plan.images.iter().find(|image| image.reference == it.image));
            if let (Some(image), Some(built)) = (own, workspace.sources_of(&container.image))
                && built.instructions != instructions_of(image)
            {
                edits.insert(format!("the image {}", image.name));
            }
        }
        Ok(edits)
    }
}
