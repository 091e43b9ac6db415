//! What the workload needs to run a suite against servers that resmoke does not control.

use serde_json::Value;

use super::Arguments;
use crate::base::json::items;
use crate::base::shell;
use crate::mongodb::checkout::IN_IMAGE;

/// These restart servers, step them down, or assume that nothing else does.
const INCOMPATIBLE_HOOKS: [&str; 3] = ["CheckOrphansDeleted", "CleanEveryN", "ContinuousStepdown"];
const INCOMPATIBLE_TAG: &str = "antithesis_incompatible";

/// The `antithesis_` form of a suite. With `--externalSUT`, resmoke adds its own logging hook
/// and test data to this.
pub fn external_form(suite: &Value) -> Value {
    let mut suite = suite.clone();
    for (owner, key) in [("", "archive"), ("", "matrix_suite"), ("/executor", "archive")] {
        suite.pointer_mut(owner).and_then(Value::as_object_mut).map(|keys| keys.shift_remove(key));
    }
    if let Some(hooks) = suite.pointer_mut("/executor/hooks").and_then(Value::as_array_mut) {
        hooks.retain(|hook| !hook["class"].as_str().is_some_and(|class| INCOMPATIBLE_HOOKS.contains(&class)));
    }
    if suite["selector"].is_object() {
        let tags = &mut suite["selector"]["exclude_with_any_tags"];
        *tags = [items(tags), &[INCOMPATIBLE_TAG.into()]].concat().into();
    }
    suite
}

pub fn run_script(external_name: &str, arguments: &Arguments) -> String {
    let words =
        ["--suite", external_name, "--externalSUT"].into_iter().chain(arguments.words.iter().map(String::as_str));
    let words: Vec<String> = words.map(shell::quote).collect();
    format!(
        "#!/bin/bash\n\
         # Runs the suite against this topology. Further arguments go to resmoke.\n\
         cd /{IN_IMAGE} 2>/dev/null || {{ echo 'resmoke is not in this image; build with --mongo-repo' >&2; exit 1; }}\n\
         exec python3 buildscripts/resmoke.py run {} \"$@\"\n",
        words.join(" ")
    )
}
