//! Runs a test command, as its source is now, on a standing cluster.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, timeout};

use super::Standing;
use super::sources::Holder;
use crate::backend::docker::Helper;
use crate::backend::docker::attended::{Attendant, Needs, Report};
use crate::backend::docker::engine::{Container, Engine, State};
use crate::backend::{Health, Status, Stream};
use crate::base::duration::Period;
use crate::base::error::Result;
use crate::base::tree::Tree;
use crate::build::Workspace;
use crate::judge::{CommandJudge, CommandJudgement};
use crate::load::checker_program;
use crate::plan::{Plan, Prefix, TestCommand};
use crate::record::{CommandEnd, Event, Purpose, Stop};
use crate::run::{Interruption, sdk};

const MOST_LISTED_EDITS: usize = 5;
/// For the helper to kill the command, after an interruption.
const GRACE: Duration = Duration::from_secs(3);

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

/// Gives the judge what happens, and whoever is watching what is printed.
struct Audience<'a, F> {
    judge: RefCell<CommandJudge>,
    show: RefCell<F>,
    began: Instant,
    workspace: &'a Workspace,
}

impl<F: FnMut(Stream, &[u8])> Audience<'_, F> {
    fn now(&self) -> f64 {
        self.began.elapsed().as_millis() as f64 / 1000.0
    }

    fn emit(&self, event: Event) {
        self.judge.borrow_mut().take(self.now(), event);
    }

    fn hear(&self, report: Report) {
        match report {
            Report::Sdk { node, line, is_unfinished } => {
                sdk::events(&node, &line, is_unfinished).into_iter().for_each(|event| self.emit(event));
            }
            Report::Lost { node, why } => self.emit(Event::MessagesLost { service: node, why }),
            Report::Doubt { why } => self.emit(Event::Abandoned { reason: why }),
            Report::Warning { text } => self.workspace.progress.warn(&text),
            Report::Checked { text } => self.show.borrow_mut()(Stream::Stderr, text.as_bytes()),
            _ => {}
        }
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
        let plan = self.plan_for(options.command, workspace)?;
        let starts = try_join_all(self.containers.iter().map(|container| self.engine.running_since(container))).await?;
        let starts: Vec<_> = self.containers.iter().zip(starts).filter(|(_, start)| start.is_some()).collect();
        let running: Vec<&Container> = starts.iter().map(|(container, _)| *container).collect();
        let (command, holder) = self.find_command(options, &plan, &running, workspace).await?;

        let audience = Audience { judge: RefCell::default(), show: show.into(), began: Instant::now(), workspace };
        let mut attendant = self.attend(&command, &holder, &plan, &audience).await?;
        let (name, service, start) = (command.to_string(), command.service.clone(), audience.now());
        audience.emit(Event::CommandsWanted { names: vec![name.clone()], must_end: true });
        audience.emit(Event::CommandStarted { name: name.clone(), service: service.clone() });
        let show = |stream, chunk: &[u8]| audience.show.borrow_mut()(stream, chunk);
        let exec = self.engine.exec(holder.container, attendant.exec(&command, options.variables), show);
        let listen = async {
            // Its early end shows again below.
            let _ = attendant.listen(|report| audience.hear(report)).await;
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
                audience.emit(Event::Abandoned { reason: error.message });
                (Stop::Killed, None)
            }
        };
        let (purpose, (expected_code, missing_text, stdout, stderr)) = (Purpose::Test, Default::default());
        let end =
            CommandEnd { name, service, start, purpose, stop, exit_code, expected_code, missing_text, stdout, stderr };
        audience.emit(Event::CommandEnded(end));

        let finished = attendant.finish(stop == Stop::ByItself, |report| audience.hear(report));
        audience.emit(match interruption.unless_interrupted(GRACE, finished).await {
            Ok(()) => Event::MessagesRead { assertions: 0 },
            Err(error) => Event::Abandoned { reason: error.message },
        });
        let crashes =
            try_join_all(starts.iter().map(|(container, start)| self.crash_of(container, start, &plan))).await?;
        crashes.into_iter().flatten().for_each(|crash| audience.emit(crash));
        Ok(audience.judge.into_inner().finish())
    }

    /// With the command's template, and with its replicas split. It warns of the edits that a command cannot get.
    fn plan_for(&self, command: &str, workspace: &Workspace) -> Result<Plan> {
        let mut plan = workspace.current_plan(&self.name, &[])?;
        let edits = Vec::from_iter(self.other_edits(&plan, workspace)?.into_iter().take(MOST_LISTED_EDITS));
        if !edits.is_empty() {
            workspace.progress.warn(&format!(
                "the cluster lacks your changes to {}; `topo up {} --fresh` starts one that has them",
                edits.join(", "),
                self.name
            ));
        }
        let path = Path::new(command).canonicalize().unwrap_or(command.into());
        let template = path.parent().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
        if let Some(template) = template.filter(|name| !plan.tests.contains_key(name)) {
            plan = workspace.current_plan(&self.name, &[template])?;
        }
        plan.split_replicas();
        Ok(plan)
    }

    async fn attend(
        &self,
        command: &TestCommand,
        Holder { container, service, templates }: &Holder<'_>,
        plan: &Plan,
        audience: &Audience<'_, impl FnMut(Stream, &[u8])>,
    ) -> Result<Attendant> {
        let workspace = audience.workspace;
        let built = workspace.sources_of(&container.image).map(|sources| sources.templates);
        if built.is_none() && plan.builds_image(&service.image) {
            workspace
                .progress
                .warn("the cache has forgotten this image, so a file that you have deleted is still there");
        }
        // Where nothing else will end the history, waiting for more would call a command valid that showed nothing.
        let all_tests = plan.test_files()?;
        let mut others = all_tests.iter().flat_map(TestCommand::all_in);
        let is_more_to_come = command.prefix == Prefix::First
            || others.any(|other| other.template == command.template && other.prefix.is_closing());
        let needs = Needs {
            templates,
            built: &built.unwrap_or_default(),
            mounted: &Vec::from_iter(service.test_mounts().into_iter().map(|(_, at)| at)),
            checker: checker_program()?,
            is_closing: command.prefix.is_closing() || !is_more_to_come,
            checks_trace: plan.checks_trace,
        };
        let helper_image = Helper::provide_image(&self.engine, &workspace.assembler()).await?;
        Attendant::start(&self.engine, &helper_image, container, needs, |report| audience.hear(report)).await
    }

    /// `start` is when it had started before the command. A job may end.
    async fn crash_of(&self, container: &Container, start: &Option<String>, plan: &Plan) -> Result<Option<Event>> {
        if self.engine.running_since(container).await? == *start {
            return Ok(None);
        }
        let service = container.service.clone();
        Ok(match self.engine.state(container).await? {
            State::Known(Health::Exited { code: 0, .. }) if plan.service(&service).is_some_and(|it| it.may_exit) => {
                None
            }
            State::Known(Health::Exited { code, .. }) => Some(Event::NodeExited { service, code }),
            _ if self.engine.status(container).await? == Status::Paused => None,
            _ => Some(Event::NodeStarted { service }),
        })
    }
}
