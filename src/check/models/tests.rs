//! Each model accepts a sound history, and names each anomaly that is planted in one.

use super::*;
use crate::base::verdict::Verdict;

/// Each line is `PROCESS TYPE F VALUE`. For `PROCESS TYPE F INPUT -> OUTPUT`, the invocation comes just before.
pub fn history(lines: &str) -> History {
    let mut text = String::new();
    for line in lines.split(['\n', '|']).map(str::trim).filter(|line| !line.is_empty()) {
        let [process, kind, f, value] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let events = value
            .split_once(" -> ")
            .map_or(vec![(kind, value)], |(input, output)| vec![("invoke", input), (kind, output)]);
        for (kind, value) in events {
            text += &format!("{{:process {process} :type :{kind} :f :{f} :value {value}}}\n");
        }
    }
    History::read("test".into(), text.as_bytes(), usize::MAX).unwrap()
}

pub fn check(history: &History, options: Options) -> Finding {
    Checker::new(history, options, Budget::default()).unwrap().check().unwrap()
}

pub fn model(model: Model) -> Options {
    Options { model: Some(model), ..Options::default() }
}

/// The kinds of anomaly, or else the verdict.
pub fn outcome(lines: &str, options: Options) -> String {
    let finding = check(&history(lines), options);
    let kinds: Vec<&str> = finding.anomalies.iter().map(|anomaly| anomaly.kind.as_str()).collect();
    if finding.verdict() == Verdict::Invalid { kinds.join(" ") } else { finding.verdict().to_string() }
}

#[test]
fn sets() {
    let adds = "0 ok add 1 -> 1 | 0 fail add 2 -> 2 | 1 info add 3 -> 3";
    for (reads, as_set, as_full) in [
        ("0 ok read nil -> [1]", "valid", "valid"),
        ("0 ok read nil -> [1 3]", "valid", "valid"),
        ("0 ok read nil -> [3]", "lost", "lost"),
        ("0 ok read nil -> [1 2]", "unexpected", "unexpected"),
        ("0 ok read nil -> [1 4] | 0 ok add 4 -> 4", "unexpected", "unexpected"),
        ("0 ok read nil -> [1 1]", "duplicated", "duplicated"),
        ("0 ok read nil -> [] | 0 ok read nil -> [1]", "valid", "stale"),
        ("0 ok read nil -> [1 3] | 0 ok read nil -> [1]", "valid", "lost"),
        ("2 invoke read nil | 0 ok read nil -> [1 3] | 2 ok read [1]", "valid", "valid"),
        ("0 ok read nil -> [1] | 0 ok add 5 -> 5 | 0 info read nil -> nil", "unknown", "valid"),
        ("0 fail read nil -> nil", "unknown", "unknown"),
    ] {
        let lines = format!("{adds} | {reads}");
        assert_eq!([Model::Set, Model::SetFull].map(|kind| outcome(&lines, model(kind))), [as_set, as_full], "{reads}");
    }
    assert_eq!(outcome("0 ok add [7 1] -> [7 1] | 0 ok read [7 nil] -> [7 #{1}]", model(Model::Set)), "valid");
    let lenient = Options { allow_stale: true, ..model(Model::SetFull) };
    assert_eq!(outcome(&format!("{adds} | 0 ok read nil -> [] | 0 ok read nil -> [1]"), lenient), "valid");
}

#[test]
fn counters() {
    let adds = "0 ok add 5 -> 5 | 0 fail add 100 -> 100 | 1 info add 2 -> 2 | 2 invoke add -1";
    for (value, expected) in [(3, "too-low"), (4, "valid"), (7, "valid"), (8, "too-high")] {
        assert_eq!(outcome(&format!("{adds} | 0 ok read nil -> {value}"), model(Model::Counter)), expected);
    }
    assert_eq!(outcome(adds, model(Model::Counter)), "unknown");
}

#[test]
fn banks() {
    for (balances, expected) in [
        ("{0 3, 1 7}", "valid"),
        ("{0 3, 1 8}", "wrong-total"),
        ("{0 -1, 1 11}", "negative-value"),
        ("{0 10, 1 nil}", "nil-balance"),
    ] {
        assert_eq!(
            outcome(&format!("0 ok read nil -> {{0 5, 1 5}} | 0 ok read nil -> {balances}"), model(Model::Bank)),
            expected
        );
    }
    assert_eq!(outcome("0 ok read nil -> {0 5}", Options { total: Some(6), ..model(Model::Bank) }), "wrong-total");
}

#[test]
fn idempotence() {
    let start = "0 ok create-users [{:id 1 :n 1}] -> [:ok] | 1 info create-users [{:id 2} {:id 1}] -> nil | 2 info create-users [{:id 3}] -> nil
                 0 ok lookup-users [1 2 3] -> [{:id 1 :n 1} {:id 2}]";
    for (more, expected) in [
        ("0 ok create-users [{:id 1 :n 2}] -> [:exists]", "valid"),
        ("0 ok create-users [{:id 1}] -> [false]", "valid"),
        ("0 ok create \"a\" :key 9 -> nil | 0 ok read nil :key 9 -> \"b\"", "two-contents"),
        ("0 ok create-groups [{:id 1}] -> [:ok]", "valid"),
        ("0 ok create-users [{:id 4} {:id 1}] -> [:ok :ok]", "created-twice"),
        ("0 ok lookup-users [1] -> [{:id 1 :n 2}]", "two-contents"),
    ] {
        assert_eq!(outcome(&format!("{start} | {more}"), model(Model::Idempotence)), expected);
    }
    let counts = check(&history(start), model(Model::Idempotence)).counts;
    assert_eq!([counts["timed_out_creates"], counts["timed_out_and_took_effect"]], [2, 1]);
}

#[test]
fn what_proves_nothing_is_unknown() {
    use clap::ValueEnum;
    for kind in Model::value_variants() {
        assert_eq!(outcome("", model(*kind)), "unknown");
    }
    let (sound, register) = ("0 ok write 1 -> 1 | 0 ok read nil -> 1", || model(Model::CasRegister));
    for (more, expected) in [
        ("", "valid"),
        ("0 fail read nil :final? true -> nil", "unknown"),
        ("0 fail read nil :final? true -> nil | 0 ok read nil :final? true -> 1", "valid"),
        ("0 ok read nil :final? true -> 1 | 0 fail read nil :final? true -> nil", "unknown"),
        (":topo info declare {:final_reads true}", "unknown"),
        (":topo info declare {:final_reads true} | :topo info final-reads-done nil", "valid"),
    ] {
        assert_eq!(outcome(&format!("{sound} | {more}"), register()), expected, "{more}");
    }
}
