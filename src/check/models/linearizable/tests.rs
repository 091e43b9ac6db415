use fastrand::Rng;
use proptest::prelude::*;

use crate::check::history::{Datum, Operation, Outcome};
use crate::check::models::tests::{check, history, model, outcome};
use crate::check::models::{Budget, Checker, FailedCas, Model, NilRead, Options};

/// Operations take effect at a random moment, and now and then one reports nonsense.
fn random_history(random: &mut Rng, functions: &[&'static str]) -> String {
    let (mut lines, mut value, mut begun) = (String::new(), String::new(), 0);
    // Its process, function and input; and once it has happened, whether it says so and what it saw.
    let mut clients = vec![None::<(usize, &str, String, Option<_>)>; 3];
    let word = |random: &mut Rng| ["", "a", "b", "ab"][random.usize(..4)].to_owned();
    for _ in 0..24 {
        let client = &mut clients[random.usize(..3)];
        match client.take() {
            None if begun < 8 => {
                let f = functions[random.usize(..functions.len())];
                let input = if f == "cas" {
                    format!("[{:?} {:?}]", word(random), word(random))
                } else {
                    format!("{:?}", word(random))
                };
                lines += &format!("{begun} invoke {f} {input}\n");
                *client = Some((begun, f, input, None));
                begun += 1;
            }
            Some((process, f, input, None)) => {
                let words: Vec<&str> = input.split('"').collect();
                let has_effect = (f != "cas" || words[1] == value) && random.u8(..8) > 0;
                match f {
                    "write" if has_effect => value = words[1].into(),
                    "cas" if has_effect => value = words[3].into(),
                    "append" if has_effect => value += words[1],
                    _ => {}
                }
                let seen = if random.u8(..5) == 0 { word(random) } else { value.clone() };
                *client = Some((process, f, input, Some((has_effect != (random.u8(..12) == 0), format!("{seen:?}")))));
            }
            Some((process, f, input, Some((has_effect, seen)))) => {
                let kind = if random.u8(..5) == 0 {
                    "info"
                } else if has_effect {
                    "ok"
                } else {
                    "fail"
                };
                lines += &format!("{process} {kind} {f} {}\n", if f == "read" { seen } else { input });
            }
            None => {}
        }
    }
    lines
}

/// Tries every order. Operations that are not `needed` may be left out.
fn has_order(left: &[&Operation], value: &str, needed: &dyn Fn(&Operation) -> bool) -> bool {
    let text = |datum: &Datum| datum.text().unwrap().to_owned();
    let goes_first = |first: &&Operation| {
        let after = match (first.f.as_str(), first.input.pair()) {
            ("cas", Some((from, _))) if first.outcome == Outcome::Fail => {
                (text(from) != value).then(|| value.to_owned())
            }
            ("cas", Some((from, to))) => (text(from) == value).then(|| text(to)),
            ("read", _) => (first.output.text() == Some(value)).then(|| value.to_owned()),
            ("write", _) => Some(text(&first.input)),
            _ => Some(value.to_owned() + &text(&first.input)),
        };
        let (passed, rest): (Vec<&Operation>, Vec<_>) =
            left.iter().filter(|other| other.index != first.index).partition(|other| other.precedes(first));
        !passed.into_iter().any(needed) && after.is_some_and(|after| has_order(&rest, &after, needed))
    };
    !left.iter().any(|operation| needed(operation)) || left.iter().any(goes_first)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::seeded() })]

    #[test]
    fn agrees_with_brute_force_and_its_witness_is_a_proof(seed: u64, with_appends: bool, is_mismatch: bool) {
        let functions = ["read", "read", "write", "cas", "append"];
        let lines = random_history(&mut Rng::with_seed(seed), &functions[..4 + usize::from(with_appends)]);
        let history = history(&lines);
        let failed_cas = Some(if is_mismatch { FailedCas::Mismatch } else { FailedCas::Dropped });
        let finding = check(&history, Options { init: Some("".into()), failed_cas, ..model(Model::Kv) });

        let counts = |operation: &&Operation| operation.outcome != Outcome::Fail || (is_mismatch && operation.f == "cas");
        let operations: Vec<&Operation> = history.operations.iter().filter(counts).collect();
        let is_certain = |operation: &Operation| operation.outcome != Outcome::Info;
        prop_assert_eq!(finding.anomalies.is_empty(), has_order(&operations, "", &is_certain), "{}", lines);
        for anomaly in &finding.anomalies {
            let is_shown = |operation: &Operation| anomaly.witness.operations.iter().any(|shown| shown.index == operation.index);
            prop_assert!(!has_order(&operations, "", &|operation| is_certain(operation) && is_shown(operation)), "{}", lines);
        }
    }
}

#[test]
fn a_stale_read_in_a_long_history_has_a_witness_of_three() {
    let mut lines: String =
        (0..2000).map(|value| format!("0 ok write {value} -> {value} | 1 ok read nil -> {value}\n")).collect();
    lines += "0 ok write 2000 -> 2000 | 1 ok read nil -> 1999 | 1 ok read nil -> 2000";
    let finding = check(&history(&lines), model(Model::CasRegister));
    let shown: Vec<&str> = finding.anomalies[0].witness.operations.iter().map(|shown| shown.text.as_str()).collect();
    assert_eq!(shown, ["write 1999", "write 2000", "read → 1999"]);
}

#[test]
fn a_wipe_is_found_among_many_timeouts_of_few_values() {
    let mut random = Rng::with_seed(1);
    let mut timeouts = |process| {
        let [a, b] = [(); 2].map(|()| random.u8(..5));
        format!("{process} info cas [{a} {b}] -> nil | {process}0 info write {a} -> nil | 0 ok read nil -> {b}\n")
    };
    let lines = (1001..1200).map(&mut timeouts).collect::<String>() + "0 ok write 1 -> 1 | 0 ok read nil -> nil";
    assert_eq!(check(&history(&lines), model(Model::CasRegister)).anomalies[0].witness.operations.len(), 2);
}

#[test]
fn conventions_and_keys_change_the_verdict() {
    let register = || model(Model::CasRegister);
    for (lines, options, by_default) in [
        (
            "0 ok read nil -> 0 | 0 ok cas [0 1] -> [0 1]",
            Options { init: Some(0.into()), ..register() },
            "nonlinearizable",
        ),
        (
            "0 ok write 1 -> 1 | 0 ok read nil -> 1 | 0 ok read nil -> nil",
            Options { nil_read: Some(NilRead::Any), ..register() },
            "nonlinearizable",
        ),
        (
            "0 ok write [1 5] -> [1 5] | 0 ok read [2 nil] -> [2 nil] | 0 ok cas [1 [5 6]] -> [1 [5 6]]",
            register(),
            "valid",
        ),
        ("0 ok write 5 :key 1 -> 5 | 0 ok read nil :key 2 -> nil | 0 ok read nil :key 1 -> 5", register(), "valid"),
    ] {
        assert_eq!([outcome(lines, register()), outcome(lines, options)], [by_default, "valid"], "{lines}");
    }
    assert_eq!(outcome("0 ok cas [nil 1] -> [nil 1] | 0 ok get nil -> 1", model(Model::Kv)), "valid");
    let lock = "0 ok acquire nil -> nil | 1 fail acquire nil -> nil";
    assert_eq!(
        outcome(&format!("{lock} | 0 info release nil -> nil | 1 ok acquire nil -> nil"), model(Model::Mutex)),
        "valid"
    );
    assert_eq!(outcome(&format!("{lock} | 1 ok acquire nil -> nil"), model(Model::Mutex)), "nonlinearizable");
}

#[test]
fn a_search_that_outgrows_its_budget_is_unknown() {
    let each = |line: &dyn Fn(usize) -> String| (0..40).map(line).collect::<String>();
    let lines = each(&|n| format!("{n} invoke write {n}\n"))
        + "40 ok read nil -> 0 | 40 ok read nil -> 1 | 40 ok read nil -> 0\n"
        + &each(&|n| format!("{n} ok write {n}\n"));
    let second = std::time::Duration::from_secs(1);
    for (budget, doubt) in [
        (Budget::new(600 * second, 1), "the memory budget ran out"),
        (Budget::new(second / 20, 4096), "the time budget ran out"),
    ] {
        let finding = Checker::new(&history(&lines), model(Model::CasRegister), budget).unwrap().check().unwrap();
        assert_eq!(finding.doubts, [doubt]);
    }
}
