use super::Outcome;
use super::terminal::{Terminal, table};
use super::topology_args::SourceArgs;
use crate::base::error::Result;
use crate::base::progress::plural;
use crate::plan::Service;
use crate::{build, load};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args, terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let (source, options) = args.source.resolve(&catalog)?;
    let plan = load::plan_named(build::name_of(&source, &catalog), &source, &options.plan, &catalog)?;
    terminal.result(&plan, || {
        let heading = ["SERVICE", "IMAGE", "ADDRESS", "PORT", "ROLE", "SET", "FAULTS"].map(String::from);
        let row = |service: &Service| {
            let origin = if plan.builds_image(&service.image) { "" } else { " (not built by topo)" };
            [
                if service.replicas == 1 {
                    service.name.clone()
                } else {
                    format!("{} x{}", service.name, service.replicas)
                },
                format!("{}{origin}", service.image),
                cell(&service.address),
                cell(&service.port),
                cell(&service.role),
                cell(&service.replica_set),
                if service.faults { "yes" } else { "no" }.into(),
            ]
        };
        let subnet = plan.subnet.map(|subnet| format!(" on {subnet}")).unwrap_or_default();
        let rows = table([heading].into_iter().chain(plan.services.iter().map(row)));
        format!("{}: {}{subnet}\n\n{rows}", plan.name, plural(plan.services.len(), "service"))
    });
    Ok(None)
}

fn cell(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}
