use serde::Serialize;
use serde_json::json;

use super::Outcome;
use super::terminal::{Terminal, table};
use crate::engine::{Compose, Engine};
use crate::error::{Kind, Result};
use crate::files::shown;
use crate::image::{Store, micromamba};
use crate::settings::{self, Settings};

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

pub async fn run(terminal: &Terminal) -> Result<Outcome> {
    let catalog = super::catalog()?;
    let engine = async { Engine::connect().await?.version().await };
    let cache = settings::cache_folder().and_then(|folder| Store::open(&folder).map(|_| shown(&folder)));
    let checks = [
        Check::new("micromamba", micromamba::version()),
        Check::new("Docker", engine.await),
        Check::new("Compose", Compose::find().await.map(|compose| compose.describe())),
        Check::new("cache", cache),
        Check::new("settings", Settings::load(catalog.root()).and_then(|settings| describe(&settings))),
    ];
    terminal.result(&json!({"checks": checks}), || {
        table(checks.iter().flat_map(|check| {
            let status = if check.ok { "ok" } else { "PROBLEM" };
            let help = check.help.iter().map(|help| [String::new(), String::new(), format!("help: {help}")]);
            [[status.into(), check.name.into(), check.detail.clone()]].into_iter().chain(help)
        }))
    });
    Ok(checks.iter().any(|check| !check.ok).then_some(Kind::Environment))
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
    let key = if settings::secret("ANTITHESIS_API_KEY").is_some() { "an API key" } else { "no API key" };
    Ok(format!("{registry}, {tenant}, {key}"))
}
