use serde_json::json;

use super::Outcome;
use super::terminal::Terminal;
use crate::base::catalog;
use crate::base::error::{Error, Result};

pub fn run(terminal: &Terminal) -> Result<Outcome> {
    let (folder, files) = (super::catalog()?.root().join("evergreen"), catalog::evergreen_files());
    if let Some((name, _)) = files.iter().find(|(name, _)| folder.join(name).symlink_metadata().is_ok()) {
        return Err(Error::input(format!("evergreen/{name} already exists")));
    }
    files.write(&folder)?;
    let created: Vec<String> = files.iter().map(|(name, _)| format!("evergreen/{name}")).collect();
    terminal.result(&json!({"created": created}), || format!("Created {}", created.join(", ")));
    Ok(None)
}
