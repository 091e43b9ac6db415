use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::Outcome;
use super::terminal::{Terminal, table};
use crate::backend::docker::engine::{Compose, Engine, Product};
use crate::backend::docker::obstacles_on_host;
use crate::base::environment::{cache_folder, secret};
use crate::base::error::{ErrorKind, Result};
use crate::base::files::shown;
use crate::build::settings::Settings;
use crate::oci::{Store, micromamba};

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    help: Option<String>,
}

impl Check {
    fn new(name: &'static str, finding: Result<String>) -> Self {
        match finding {
            Ok(detail) => Self { name, ok: true, detail, help: None },
            Err(error) => Self { name, ok: false, detail: error.message, help: error.help },
        }
    }
}

pub async fn run(terminal: &Arc<Terminal>) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let mut checks = vec![Check::new("micromamba", micromamba::version())];
    match Engine::connect().await {
        Ok(engine) => {
            checks.push(Check::new("engine", describe_engine(&engine).await));
            checks.push(Check::new("Dockerfiles", Ok(describe_builder(&engine).await.to_owned())));
            checks.push(Check::new("faults", describe_faults(&engine, terminal).await));
        }
        Err(error) => checks.push(Check::new("engine", Err(error))),
    }
    let cache = cache_folder().and_then(|folder| Store::open(&folder).map(|_| shown(&folder)));
    checks.extend([
        Check::new("Compose", Compose::find().await.map(|compose| compose.describe())),
        Check::new("cache", cache),
        Check::new("settings", Settings::load(&catalog).and_then(|settings| describe(&settings))),
    ]);
    terminal.result(&json!({"checks": checks}), || {
        table(checks.iter().flat_map(|check| {
            let status = if check.ok { "ok" } else { "PROBLEM" };
            let help = check.help.iter().map(|help| [String::new(), String::new(), format!("help: {help}")]);
            [[status.into(), check.name.into(), check.detail.clone()]].into_iter().chain(help)
        }))
    });
    Ok(checks.iter().any(|check| !check.ok).then_some(ErrorKind::Environment))
}

async fn describe_engine(engine: &Engine) -> Result<String> {
    Ok(format!("{}, with {}, at {}", engine.identity, engine.image_store().await?, engine.address))
}

async fn describe_builder(engine: &Engine) -> &'static str {
    match engine.identity.product {
        Product::Podman => "built by Podman",
        Product::Docker if engine.has_buildx().await => "built by BuildKit",
        Product::Docker => "built without a BuildKit client; some need Docker's buildx plugin",
    }
}

async fn describe_faults(engine: &Engine, terminal: &Arc<Terminal>) -> Result<String> {
    let obstacles = obstacles_on_host(engine, &super::workspace(terminal)?.assembler()).await?;
    if obstacles.is_empty() {
        return Ok("it can inject every kind".into());
    }
    let described = obstacles.iter().map(|obstacle| {
        let kinds: Vec<String> = obstacle.kinds.iter().map(ToString::to_string).collect();
        format!("{} ({})", kinds.join(" or "), obstacle.reason.replace(char::is_control, " "))
    });
    Ok(format!("it cannot inject {}", described.collect::<Vec<_>>().join("; nor ")))
}

/// Checks what is set, without contacting anyone.
fn describe(settings: &Settings) -> Result<String> {
    let mut registry = "no registry".to_owned();
    if settings.registry.is_some() {
        let destination = settings.destination()?;
        settings.registry_credentials(&destination)?;
        registry = format!("registry {destination}");
    }
    let tenant = settings.tenant.as_ref().map_or("no tenant".into(), |tenant| format!("tenant {tenant}"));
    let key = if secret("ANTITHESIS_API_KEY").is_some() { "an API key" } else { "no API key" };
    Ok(format!("{registry}, {tenant}, {key}"))
}
