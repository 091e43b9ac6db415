//! Judges the assertions of the Antithesis SDK's protocol.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Counterexample, Property, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Always,
    AlwaysOrUnreachable,
    Sometimes,
    Reachable,
    Unreachable,
}

#[derive(Default)]
struct Tally {
    trues: u64,
    falses: u64,
    first_violation: Option<Counterexample>,
}

#[derive(Default)]
pub struct Assertions(BTreeMap<(String, Kind), Tally>);

impl Assertions {
    /// Counts `message` if it is an assertion. Returns its name if this is its first violation.
    pub fn record(&mut self, message: &Value, moment: impl FnOnce() -> Counterexample) -> Option<String> {
        let assertion = &message["antithesis_assert"];
        let kind = match (assertion["assert_type"].as_str()?, assertion["must_hit"] != false) {
            ("always", true) => Kind::Always,
            ("always", false) => Kind::AlwaysOrUnreachable,
            ("sometimes", _) => Kind::Sometimes,
            ("reachability", true) => Kind::Reachable,
            ("reachability", false) => Kind::Unreachable,
            _ => return None,
        };
        let name = assertion["message"].as_str().or(assertion["id"].as_str())?;
        let tally = self.0.entry((name.to_owned(), kind)).or_default();
        if assertion["hit"] != true {
            return None;
        }
        let holds = assertion["condition"] == true;
        *(if holds { &mut tally.trues } else { &mut tally.falses }) += 1;
        let is_violation =
            kind == Kind::Unreachable || (!holds && matches!(kind, Kind::Always | Kind::AlwaysOrUnreachable));
        if !is_violation || tally.first_violation.is_some() {
            return None;
        }
        let place = assertion["location"]["file"].as_str().filter(|file| !file.is_empty());
        let place =
            place.map(|file| format!("\nat {file}:{}", assertion["location"]["begin_line"])).unwrap_or_default();
        tally.first_violation = Some(Counterexample { detail: format!("{}{place}", assertion["details"]), ..moment() });
        Some(name.to_owned())
    }

    /// With `allow_unreached`, an assertion that had to be reached and was not is only unmet.
    pub fn judge(self, allow_unreached: bool) -> Vec<Property> {
        let judge = |((name, kind), Tally { trues, falses, first_violation }): ((String, Kind), Tally)| {
            let status = match kind {
                _ if first_violation.is_some() => Status::Failed,
                Kind::Sometimes if trues == 0 => Status::Unmet,
                Kind::Always | Kind::Reachable if trues + falses == 0 && allow_unreached => Status::Unmet,
                Kind::Always | Kind::Reachable if trues + falses == 0 => Status::Failed,
                _ => Status::Passed,
            };
            let summary = match kind {
                _ if trues + falses == 0 => "declared, and never reached".to_owned(),
                Kind::Reachable | Kind::Unreachable => format!("reached {} times", trues + falses),
                _ => format!("{trues} true, {falses} false"),
            };
            Property { name, kind: format!("{kind:?}"), status, summary, counterexample: first_violation }
        };
        self.0.into_iter().map(judge).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Status::*;
    use super::*;

    #[test]
    fn each_kind_passes_and_fails_as_the_sdk_defines() {
        let evaluations: [&[bool]; 4] = [&[], &[true], &[false], &[true, false]];
        let expected = [
            ("always", true, [Failed, Passed, Failed, Failed]),
            ("always", false, [Passed, Passed, Failed, Failed]),
            ("sometimes", true, [Unmet, Passed, Unmet, Passed]),
            ("reachability", true, [Failed, Passed, Passed, Passed]),
            ("reachability", false, [Passed, Failed, Failed, Failed]),
        ];
        for (kind, must_hit, statuses) in expected {
            for (conditions, status) in evaluations.into_iter().zip(statuses) {
                let judged = |allow_unreached| {
                    let mut assertions = Assertions::default();
                    for (hit, condition) in
                        [(false, false)].into_iter().chain(conditions.iter().map(|condition| (true, *condition)))
                    {
                        let message = json!({"assert_type": kind, "must_hit": must_hit, "message": "m", "hit": hit, "condition": condition});
                        assertions.record(&json!({"antithesis_assert": message}), Counterexample::default);
                    }
                    assertions.judge(allow_unreached)[0].status
                };
                assert_eq!(judged(false), status, "{kind} {must_hit} {conditions:?}");
                assert_eq!(judged(true), if conditions.is_empty() && status == Failed { Unmet } else { status });
            }
        }
    }
}
