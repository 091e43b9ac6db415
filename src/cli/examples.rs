//! The examples that end each command's help.

/// By the words that name the command.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("", &["init mine --from starter", "up mine", "run mine/parallel_driver_read_write.py", "test mine"]),
    ("list", &["list"]),
    ("init", &["init mine --from starter", "init big --from sharded_cluster --all"]),
    ("plan", &["plan sharded_cluster"]),
    ("lint", &["lint path/to/compose.yml"]),
    ("build", &["build sharded_cluster --mongo-bin dist-test"]),
    ("up", &["up replica_set --fresh"]),
    ("ps", &["ps"]),
    ("exec", &["exec workload", "exec primary -- mongo --eval 'rs.status()'"]),
    ("run", &["run basic_js_commands/first_prepare_collection.sh"]),
    ("down", &["down replica_set --volumes"]),
    ("logs", &["logs replica_set database1 --follow"]),
    ("smoke", &["smoke replica_set --template register --keep"]),
    (
        "test",
        &[
            "test replica_set --template register --faults network,kill --duration 5m",
            "test mine --faults default,power_loss --runs 5",
        ],
    ),
    ("hunt", &["hunt mine --budget 10m", "hunt mine --resume --budget 1h"]),
    ("replay", &["replay runs/replica_set/latest --shrink"]),
    ("report", &["report replica_set"]),
    ("check", &["check history history.jsonl --model cas-register"]),
    ("check history", &["check history history.edn --model list-append --report history.html"]),
    ("check trace", &["check trace runs/replica_set/latest"]),
    ("history", &["history runs/replica_set/latest key 7"]),
    ("history created", &["history runs/replica_set/latest created 42"]),
    ("history reads", &["history runs/replica_set/latest reads 42"]),
    ("history key", &["history runs/replica_set/latest key 7"]),
    ("history state", &["history runs/replica_set/latest state 120"]),
    ("history steps", &["history runs/tigerbeetle/latest steps 100 5"]),
    ("history debits", &["history runs/tigerbeetle/latest debits 3"]),
    ("push", &["push --registry registry.example.com/team --schedule-tests --wait"]),
    ("runs", &["runs list"]),
    ("runs list", &["runs list --limit 5"]),
    ("runs show", &["runs show RUN_ID"]),
    ("runs wait", &["runs wait RUN_ID --junit antithesis.xml"]),
    ("runs cancel", &["runs cancel RUN_ID"]),
    ("ci", &["ci"]),
    ("doctor", &["doctor"]),
    ("clean", &["clean --images --dry-run"]),
    ("schema", &["schema schedule"]),
    ("completions", &["completions bash"]),
];

/// `words` name `command`, and are empty for topo itself.
pub fn add_to(command: clap::Command, words: &str) -> clap::Command {
    let examples = EXAMPLES.iter().filter(|(name, _)| *name == words).flat_map(|(_, examples)| *examples);
    let lines: String = examples.map(|example| format!("\n  topo {example}")).collect();
    let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    command.after_help(format!("{before}Example:{lines}")).mut_subcommands(|inner| {
        let words = format!("{words} {}", inner.get_name());
        add_to(inner, words.trim_start())
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn check(command: &mut clap::Command, words: &str) {
        let help = command.render_long_help().to_string();
        let (_, examples) = help.rsplit_once("Example:\n").unwrap_or_else(|| panic!("{words} has no example"));
        for example in examples.lines() {
            assert!(example.trim().starts_with(words), "{example}");
            crate::cli::Cli::command().try_get_matches_from(shlex::split(example).unwrap()).unwrap();
        }
        for inner in command.get_subcommands_mut().filter(|inner| inner.get_name() != "help") {
            let words = format!("{} {}", words, inner.get_name());
            check(inner, if words.starts_with("topo history") { "topo history" } else { &words });
        }
    }

    #[test]
    fn every_help_ends_with_an_example_that_topo_accepts() {
        check(&mut add_to(crate::cli::Cli::command(), "").term_width(200), "topo");
    }
}
