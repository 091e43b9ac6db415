//! Runs a test command, as its source is now, on a standing cluster.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, timeout};

use super::Standing;
use crate::backend::docker::Helper;
use crate::backend::docker::attended::{Attendant, Templates};
use crate::backend::docker::engine::{Container, Engine, State};
use crate::backend::{Health, Observation, Status, Stream};
use crate::base::duration::Period;
use crate::base::error::{Error, Result};
use crate::base::files::MAX_TEXT_BYTES;
use crate::base::tree::{Content, Entry, Tree};
use crate::build::Workspace;
use crate::judge::{CommandJudge, CommandJudgement};
use crate::plan::{Plan, TestCommand};
use crate::record::{CommandEnd, Event, Purpose, Stop};
use crate::run::{Interruption, sdk};

pub struct CommandOptions<'a> {
    /// `TEMPLATE/COMMAND`, or the path of its source.
    pub command: &'a str,
    pub service: Option<&'a str>,
    pub variables: &'a [(String, String)],
    pub limit: Duration,
}

/// Makes the helper that commands need, so that the first does not wait for it. A failure is that command's to report.
pub async fn prepare_for_commands(plan: &Plan, engine: &Engine, workspace: &Workspace) {
    let has_tests = plan.test_files().is_ok_and(|all| !all.iter().all(Tree::is_empty));
    if has_tests && Helper::can_be_assembled(engine) {
        let _ = Helper::provide_image(engine, &workspace.assembler()).await;
    }
}

impl Standing {
    /// `show` gets what the command prints, as it does.
    pub async fn run(
        &self,
        options: &CommandOptions<'_>,
        workspace: &Workspace,
        show: impl FnMut(Stream, &[u8]),
    ) -> Result<CommandJudgement> {
        let template = Path::new(options.command).canonicalize().unwrap_or(options.command.into());
        let template = template.parent().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
        let mut plan = workspace.current_plan(&self.name, &Vec::from_iter(template))?;
        plan.split_replicas();
        let all_tests = plan.test_files()?;
        let running = self.running().await?;
        let (command, container) = match self.find_source(options, &plan, &all_tests, &running)? {
            Some(found) => found,
            None => {
                let found = self.find_in_containers(options, &plan, &all_tests, &running).await?;
                workspace.progress.warn(&format!("topo sees no source of {}, so it runs as its image has it", found.0));
                found
            }
        };
        let position = plan.services.iter().position(|service| service.name == container.service);
        let is_of_recipe = |image: &str| plan.images.iter().any(|own| own.reference == image && !own.has_base());
        let templates = Templates {
            files: &position.map(|position| all_tests[position].clone()).unwrap_or_default(),
            are_all_known: position.is_some_and(|position| is_of_recipe(&plan.services[position].image)),
        };
        let outdated = self.outdated_files(&plan, &all_tests);
        if !outdated.is_empty() {
            let (files, name) = (outdated.join(", "), &self.name);
            workspace
                .progress
                .warn(&format!("the cluster has an older {files}; `topo up {name}` takes more than templates"));
        }

        let helper_image = Helper::provide_image(&self.engine, &workspace.assembler()).await?;
        let (judge, began) = (RefCell::new(CommandJudge::default()), Instant::now());
        let emit = |event| judge.borrow_mut().take(began.elapsed().as_millis() as f64 / 1000.0, event);
        let observe = |observation| match observation {
            Observation::SdkLine { node, line, is_unfinished } => {
                sdk::events(&node, &line, is_unfinished).into_iter().for_each(emit)
            }
            Observation::SdkOutputLost { node, why } => emit(Event::MessagesLost { service: node, why }),
            _ => {}
        };
        let mut attendant = Attendant::start(&self.engine, &helper_image, container, templates, observe).await?;

        let (name, service, start) = (command.to_string(), command.service.clone(), began.elapsed().as_secs_f64());
        emit(Event::CommandsWanted { names: vec![name.clone()], must_end: true });
        emit(Event::CommandStarted { name: name.clone(), service: service.clone() });
        let exec = self.engine.exec(container, attendant.exec(&command, options.variables), show);
        let listen = async {
            // Its early end shows again below.
            let _ = attendant.listen(observe).await;
            std::future::pending().await
        };
        let interruption = Interruption::on_signals();
        let ended = tokio::select! {
            ended = timeout(options.limit, interruption.unless_interrupted(Duration::ZERO, exec)) => ended,
            never = listen => never,
        };
        let (stop, exit_code) = match ended {
            Ok(Ok(exit_code)) => (Stop::ByItself, exit_code),
            Err(_) => (Stop::TimedOut { limit: Period(options.limit) }, None),
            Ok(Err(error)) => {
                emit(Event::Abandoned { reason: error.message });
                (Stop::Killed, None)
            }
        };
        let (purpose, (expected_code, missing_text, stdout, stderr)) = (Purpose::Test, Default::default());
        let end =
            CommandEnd { name, service, start, purpose, stop, exit_code, expected_code, missing_text, stdout, stderr };
        emit(Event::CommandEnded(end));
        match attendant.finish(stop == Stop::ByItself, observe).await {
            Ok(()) => emit(Event::MessagesRead { assertions: 0 }),
            Err(error) => emit(Event::Abandoned { reason: error.message }),
        }
        self.crashes(&running, &plan).await?.into_iter().for_each(emit);
        Ok(judge.into_inner().finish())
    }

    async fn running(&self) -> Result<Vec<&Container>> {
        let statuses = try_join_all(self.containers.iter().map(|container| self.engine.status(container))).await?;
        Ok(self
            .containers
            .iter()
            .zip(statuses)
            .filter(|(_, status)| *status == Status::Running)
            .map(|(it, _)| it)
            .collect())
    }

    /// Among those that were running before the command. A job may end.
    async fn crashes(&self, containers: &[&Container], plan: &Plan) -> Result<Vec<Event>> {
        let states = try_join_all(containers.iter().map(|container| self.engine.state(container))).await?;
        let crash = |(Container { service, .. }, state): (&Container, State)| match state {
            State::Known(Health::Exited { code: 0, .. }) if plan.service(service).is_some_and(|it| it.may_exit) => None,
            State::Known(Health::Exited { code, .. }) => Some(Event::NodeExited { service: service.clone(), code }),
            _ => None,
        };
        Ok(containers.iter().copied().zip(states).filter_map(crash).collect())
    }

    /// The first running container that should hold the command. `None` if topo sees no such source.
    fn find_source<'a>(
        &'a self,
        options: &CommandOptions,
        plan: &Plan,
        all_tests: &[Tree],
        running: &[&'a Container],
    ) -> Result<Option<(TestCommand, &'a Container)>> {
        let file = Path::new(options.command).canonicalize().ok();
        let is_meant = |(path, entry): &(&str, &Entry)| match entry {
            _ if *path == options.command => true,
            Entry::File { content: Content::Disk { path, .. }, .. } => {
                file.is_some() && path.canonicalize().ok() == file
            }
            _ => file.as_ref().is_some_and(|file| file.ends_with(path)),
        };
        let chosen = options.service.map(|name| self.container(name, 1)).transpose()?;
        let mut holders = Vec::new();
        for (service, tests) in plan.services.iter().zip(all_tests) {
            let command = tests.iter().filter(is_meant).find_map(|(path, _)| TestCommand::at(path, &service.name));
            holders.extend(command.filter(|_| chosen.is_none_or(|chosen| chosen.service == service.name)));
        }
        let with_container = |command: &TestCommand| {
            running.iter().find(|container| container.service == command.service).map(|it| (command.clone(), *it))
        };
        match (holders.iter().find_map(with_container), holders.first()) {
            (None, Some(TestCommand { service, .. })) => {
                Err(Error::input(format!("{service}, which runs it, is not running"))
                    .help(format!("see `topo ps`, and start it with `topo up {}`", self.name)))
            }
            (found, _) => Ok(found),
        }
    }

    /// For a command that was compiled, or is in someone else's image.
    async fn find_in_containers<'a>(
        &self,
        options: &CommandOptions<'_>,
        plan: &Plan,
        all_tests: &[Tree],
        running: &[&'a Container],
    ) -> Result<(TestCommand, &'a Container)> {
        let chosen = options.service.map(|name| self.container(name, 1)).transpose()?;
        for container in running.iter().filter(|container| chosen.is_none_or(|chosen| chosen.id == container.id)) {
            let command = TestCommand::at(options.command, &container.service);
            // All of one of topo's own templates is known, so there the command has been deleted.
            let Some(command) = command.filter(|command| !plan.tests.contains_key(&command.template)) else { break };
            if self.engine.has_file(container, &command.path()).await? {
                return Ok((command, container));
            }
        }
        let known = all_tests.iter().flat_map(Tree::iter).filter_map(|(path, _)| TestCommand::at(path, ""));
        let known: std::collections::BTreeSet<String> = known.map(|command| command.to_string()).collect();
        let holder = options.service.unwrap_or(&self.name);
        Err(Error::input(format!("{holder} has no test command `{}`", options.command)).suggest(options.command, known))
    }

    /// The bundle's files, other than templates, that have changed since the cluster got them.
    fn outdated_files<'a>(&self, plan: &'a Plan, all_tests: &[Tree]) -> Vec<&'a str> {
        let differs = |(path, entry): &(&str, &Entry)| match entry {
            Entry::File { content, .. } if content.size() <= MAX_TEXT_BYTES && !path.starts_with("debug/") => {
                std::fs::read(self.folder.join(path)).ok() != content.head(MAX_TEXT_BYTES).ok()
                    && !all_tests.iter().flat_map(Tree::iter).any(|(_, test)| test == *entry)
            }
            _ => false,
        };
        plan.files.iter().filter(differs).map(|(path, _)| path).collect()
    }
}
