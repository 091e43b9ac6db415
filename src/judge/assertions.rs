//! Judges the assertions of the Antithesis SDK's protocol.

use std::collections::BTreeMap;

use super::findings::Findings;
use crate::plan::{TEST_FOLDER, TestCommand};
use crate::record::AssertionKind::{self, *};
use crate::record::{Assertion, Counterexample, Property, Status};

#[derive(Default)]
struct Tally {
    trues: u64,
    falses: u64,
    /// Whether something that this run was meant to reach declares it.
    is_expected: bool,
    first_violation: Option<Counterexample>,
}

#[derive(Default)]
pub struct Assertions {
    tallies: BTreeMap<(String, AssertionKind), Tally>,
    left_out: Vec<TestCommand>,
}

impl Assertions {
    /// `commands` are those of the templates that do not run.
    pub fn leave_out(&mut self, commands: &[TestCommand]) {
        self.left_out = commands.to_vec();
    }

    pub fn take(&mut self, assertion: &Assertion, seconds: f64, findings: &mut Findings) {
        let is_expected = !self.may_be_left_out(assertion);
        let tally = self.tallies.entry((assertion.name.clone(), assertion.kind)).or_default();
        tally.is_expected |= is_expected;
        match assertion.condition {
            None => return,
            Some(true) => tally.trues += 1,
            Some(false) => tally.falses += 1,
        }
        let is_violation = matches!(
            (assertion.kind, assertion.condition),
            (Unreachable, _) | (Always | AlwaysOrUnreachable, Some(false))
        );
        if is_violation && tally.first_violation.is_none() {
            tally.first_violation = Some(findings.moment(seconds, &assertion.service, assertion.detail.clone()));
            findings.news.push(assertion.name.clone());
        }
    }

    /// A file outside the templates' folder may serve any template of its container.
    fn may_be_left_out(&self, assertion: &Assertion) -> bool {
        let Some(file) = &assertion.catalogued_in else { return false };
        let template = file.strip_prefix(&format!("/{TEST_FOLDER}/")).and_then(|below| below.split('/').next());
        self.left_out.iter().any(|command| match template {
            Some(template) if !template.starts_with("helper_") => command.template == template,
            _ => command.service == assertion.service,
        })
    }

    pub fn without_left_out(mut self) -> Self {
        self.tallies.retain(|_, tally| tally.is_expected || tally.trues + tally.falses > 0);
        self
    }

    /// With `allows_unreached`, an assertion that had to be reached and was not is only unmet.
    pub fn judge(self, allows_unreached: bool) -> Vec<Property> {
        let judge = |((name, kind), tally): ((String, AssertionKind), Tally)| {
            let Tally { trues, falses, is_expected, first_violation } = tally;
            let status = match kind {
                _ if first_violation.is_some() => Status::Failed,
                Sometimes if trues == 0 => Status::Unmet,
                Always | Reachable if trues + falses == 0 && (allows_unreached || !is_expected) => Status::Unmet,
                Always | Reachable if trues + falses == 0 => Status::Failed,
                _ => Status::Passed,
            };
            let summary = match kind {
                _ if trues + falses == 0 => "declared, and never reached".to_owned(),
                Reachable | Unreachable => format!("reached {} times", trues + falses),
                _ => format!("{trues} true, {falses} false"),
            };
            Property { name, kind: format!("{kind:?}"), status, summary, counterexample: first_violation }
        };
        self.tallies.into_iter().map(judge).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    #[test]
    fn each_kind_passes_and_fails_as_the_sdk_defines() {
        let evaluations: [&[bool]; 4] = [&[], &[true], &[false], &[true, false]];
        let expected = [
            (Always, [Failed, Passed, Failed, Failed]),
            (AlwaysOrUnreachable, [Passed, Passed, Failed, Failed]),
            (Sometimes, [Unmet, Passed, Unmet, Passed]),
            (Reachable, [Failed, Passed, Passed, Passed]),
            (Unreachable, [Passed, Failed, Failed, Failed]),
        ];
        for (kind, statuses) in expected {
            for (conditions, status) in evaluations.into_iter().zip(statuses) {
                let judged = |allows_unreached| {
                    let mut assertions = Assertions::default();
                    for condition in [None].into_iter().chain(conditions.iter().copied().map(Some)) {
                        let (service, name, detail) = Default::default();
                        let assertion = Assertion { service, kind, name, condition, detail, catalogued_in: None };
                        assertions.take(&assertion, 0.0, &mut Findings::default());
                    }
                    assertions.judge(allows_unreached)[0].status
                };
                assert_eq!(judged(false), status, "{kind:?} {conditions:?}");
                assert_eq!(judged(true), if conditions.is_empty() && status == Failed { Unmet } else { status });
            }
        }
    }
}
