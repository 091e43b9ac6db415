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
    History::read("test".into(), text.as_bytes(), usize::MAX, crate::check::history::Keep::Everything).unwrap()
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
        ("0 ok read nil -> [1] | 0 ok add 5 -> 5 | :topo info final-reads-done nil", "unknown", "unknown"),
        ("0 ok read nil -> [1] | 0 ok add 5 :key 2 -> 5", "unknown", "unknown"),
        ("0 fail read nil -> nil", "unknown", "unknown"),
    ] {
        let lines = format!("{adds} | {reads}");
        assert_eq!([Model::Set, Model::SetFull].map(|kind| outcome(&lines, model(kind))), [as_set, as_full], "{reads}");
    }
    assert_eq!(outcome("0 ok add [7 1] -> [7 1] | 0 ok read [7 nil] -> [7 #{1}]", model(Model::Set)), "valid");
    let lenient = Options { allow_stale: true, ..model(Model::SetFull) };
    let overlapping = "2 invoke read nil | 3 invoke read nil | 3 ok read [] | 2 ok read [1]";
    assert_eq!(outcome(&format!("{adds} | {overlapping}"), lenient.clone()), "lost");
    assert_eq!(outcome(&format!("{adds} | 0 ok read nil -> [] | 0 ok read nil -> [1]"), lenient), "valid");
}

#[test]
fn counters() {
    let adds = "0 ok add 5 -> 5 | 0 fail add 100 -> 100 | 1 info add 2 -> 2 | 2 invoke add -1";
    for (value, expected) in [(3, "too-low"), (4, "valid"), (6, "valid"), (7, "valid"), (8, "too-high")] {
        assert_eq!(outcome(&format!("{adds} | 0 ok read nil -> {value}"), model(Model::Counter)), expected);
    }
    assert_eq!(outcome(adds, model(Model::Counter)), "unknown");
    for (value, expected) in [(100, "valid"), (110, "impossible-sum"), (101, "impossible-sum"), (170, "valid")] {
        let lines = format!("0 ok add 100 -> 100 | 1 info add 50 -> 50 | 2 invoke add 20 | 0 ok read nil -> {value}");
        assert_eq!(outcome(&lines, model(Model::Counter)), expected);
    }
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
            outcome(
                &format!("0 ok read nil -> {{0 5, 1 5}} | 1 info transfer {{}} -> nil | 0 ok read nil -> {balances}"),
                model(Model::Bank)
            ),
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
fn queues() {
    let enqueues = "0 ok enqueue 1 -> 1 | 0 fail enqueue 2 -> 2 | 1 info enqueue 3 -> 3";
    for (takes, expected, if_exactly_once) in [
        ("0 ok dequeue nil -> 3 | 0 ok drain nil -> [1]", "valid", "valid"),
        ("0 ok drain nil -> [1 1]", "valid", "duplicated"),
        ("0 ok drain nil -> []", "lost", "lost"),
        ("0 ok drain nil -> [1 2]", "unexpected", "unexpected"),
        ("2 info dequeue nil -> nil | 0 ok drain nil -> []", "unknown", "unknown"),
        ("0 ok drain nil -> [1] | 0 ok enqueue 4 -> 4", "unknown", "unknown"),
        ("0 ok dequeue nil -> 3", "unknown", "unknown"),
        ("0 ok dequeue nil -> 3 | 0 fail dequeue nil -> :empty", "lost", "lost"),
        (":topo info declare {:final_reads true} | 0 ok dequeue nil -> 3", "unknown", "unknown"),
    ] {
        let [lax, strict] = [false, true].map(|exactly_once| Options { exactly_once, ..model(Model::TotalQueue) });
        let lines = format!("{enqueues} | {takes}");
        assert_eq!([outcome(&lines, lax), outcome(&lines, strict)], [expected, if_exactly_once], "{takes}");
    }
}

#[test]
fn logs() {
    let send = |offset, value| format!("0 ok send [[:send 7 {value}]] -> [[:send 7 [{offset} {value}]]]");
    let sends = [send(0, 'a'), send(2, 'b'), send(3, 'c')].join(" | ");
    let poll = |process, records| format!("{process} ok poll [[:poll]] -> [[:poll {{\"7\" [{records}]}}]]");
    let seek = || "1 ok assign [7] :seek-to-beginning? true -> [7]".to_owned();
    let all = poll(1, "[0 a] [2 b] [3 c]");
    for (rest, expected) in [
        (vec![poll(1, "[0 a]"), poll(1, "[2 b] [3 c]")], "valid"),
        (vec![poll(1, "[0 a] [2 b]")], "unknown"),
        (vec![poll(1, "[0 a] [2 b]"), ":topo info final-reads-done nil".into()], "lost"),
        (vec![poll(1, "[0 a]"), poll(2, "[3 c]")], "lost"),
        (vec![all.clone(), poll(2, "[0 a]"), poll(2, "[3 c]")], "skipped"),
        (vec![all.clone(), "2 ok subscribe [7] -> [7]".into(), poll(2, "[0 a]"), poll(2, "[3 c]")], "valid"),
        (vec![all.clone(), poll(1, "[3 c]")], "reordered"),
        (vec![all.clone(), seek(), all.clone()], "valid"),
        (vec![all.clone(), seek(), poll(1, "[2 b] [3 c]")], "skipped"),
        (vec![all.clone(), seek(), poll(1, ""), ":topo info final-reads-done nil".into()], "lost"),
        (vec!["0 info send [[:send 7 d]] -> nil".into(), poll(1, "[0 a] [1 d] [2 b] [3 c]")], "reordered"),
        (vec![all.clone(), poll(1, "[4 c]")], "duplicated"),
        (vec![all.clone(), poll(1, "[4 d]")], "unexpected"),
        (vec![all.clone(), "3 info send [[:send 7 d]] -> nil".into(), poll(2, "[3 d]")], "inconsistent-offsets"),
    ] {
        assert_eq!(outcome(&format!("{sends} | {}", rest.join(" | ")), model(Model::Log)), expected, "{rest:?}");
    }
}

#[test]
fn watches() {
    let writes = "0 ok put 1 :key x -> 1 :revision 2 | 0 ok put 2 :key y -> 2 :revision 3
                  0 ok delete nil :key x -> nil :revision 5 | 0 fail put 9 :key x -> 9";
    for (watches, expected) in [
        ("1 -> [[2 x 1] [3 y 2]] | 1 ok watch 4 -> [[5 x nil]]", "valid"),
        ("1 :key x -> [[2 x 1] [5 x nil]] | 1 ok watch nil -> [[3 y 2]]", "valid"),
        ("1 -> [[2 x 1]]", "unknown"),
        ("1 :final? true -> [[2 x 1]]", "lost"),
        ("1 -> [[2 x 1]] | 1 ok watch nil -> [[5 x nil]]", "missed"),
        ("1 :key x -> [[2 x 1]] | 2 ok watch 1 :final? true -> [[2 x 1] [3 y 2] [5 x nil]]", "valid"),
        ("6 -> [[6 x 7]] | 0 ok put 7 :key x -> 7 :revision 6", "unexpected"),
        ("9 -> [] | 0 info put 7 :key x -> 7 | 1 ok watch 4 -> [[4 x 7] [5 x nil]]", "reordered"),
        ("3 -> [[5 x nil]]", "missed"),
        ("3 -> [[2 x 1] [3 y 2]]", "too-early"),
        ("1 -> [[2 x 1]] | 1 ok watch nil -> [[2 x 1]]", "duplicated"),
        ("1 -> [[3 y 2] [2 x 1]]", "reordered"),
        ("1 -> [[2 x 1] [3 y 2] [4 x 9]]", "unexpected"),
        ("1 -> [[2 x 1] [3 y 2] [4 y 2]]", "inconsistent-revisions"),
    ] {
        assert_eq!(outcome(&format!("{writes} | 1 ok watch {watches}"), model(Model::Watch)), expected, "{watches}");
    }
}

#[test]
fn reads_show_nothing_if_no_write_can_have_taken_effect() {
    for (kind, lines) in [
        (Model::CasRegister, "0 fail write 1 -> 1 | 1 info cas [1 2] -> [1 2] | 0 ok read nil -> nil"),
        (Model::Kv, "0 ok get nil -> nil"),
        (Model::Kv, "0 ok get nil :key 1 -> nil | 0 ok put 5 :key 1 -> 5 | 0 ok get nil :key 2 -> nil"),
        (Model::Counter, "0 ok read nil -> 0 | 0 ok add 1 -> 1"),
        (Model::RwRegister, "0 ok txn nil -> [[:r 1 nil]] | 0 ok txn nil -> [[:w 1 1] [:r 2 nil]]"),
        (Model::Counter, "0 fail add 1 -> 1 | 0 ok read nil -> 0"),
        (Model::Bank, "0 fail transfer {} -> {} | 0 ok read nil -> {0 5}"),
        (Model::SetFull, "0 fail add 1 -> 1 | 0 ok read nil -> []"),
        (Model::ListAppend, "0 fail txn [[:append 1 1]] -> nil | 0 ok txn [[:r 1 nil]] -> [[:r 1 []]]"),
        (Model::TotalQueue, "0 fail enqueue 1 -> 1 | 0 ok drain nil -> []"),
        (Model::UniqueIds, "0 ok generate nil -> 1"),
        (Model::Idempotence, "0 ok read [1] -> [{:id 1}] | 0 ok read [1] -> [{:id 1}]"),
    ] {
        assert_eq!(outcome(lines, model(kind)), "unknown", "{kind}");
    }
}

#[test]
fn no_witness_shows_a_write_that_began_after_the_read_ended() {
    for (kind, read, write) in [
        (Model::CasRegister, "read nil -> 7", "write 7 -> 7"),
        (Model::SetFull, "read nil -> [7]", "add 7 -> 7"),
        (Model::TotalQueue, "dequeue nil -> 7", "enqueue 7 -> 7"),
        (Model::Log, "poll [[:poll]] -> [[:poll {1 [[0 7]]}]]", "send [[:send 1 7]] -> [[:send 1 [0 7]]]"),
    ] {
        for outcome in ["ok", "fail", "info"] {
            let finding = check(&history(&format!("0 ok {read} | 1 {outcome} {write}")), model(kind));
            let explained = finding.explain();
            assert!(explained.contains("nothing had written") && !explained.contains("#2"), "{explained}");
            assert_eq!(explained.contains("--init 7"), kind == Model::CasRegister);
        }
    }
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
