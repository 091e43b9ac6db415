//! Groups a hunt's failures into findings, confirms each, and has it shrunk.

use indexmap::IndexSet;

use super::Hunter;
use crate::backend::Backend;
use crate::base::error::Result;
use crate::base::progress::plural;
use crate::campaign::shrink::{Failing, Measured, evidence_of, is_reliable, shrink};
use crate::campaign::symptoms::{Sought, failure_of, failures, symptoms};
use crate::campaign::trials::Tried;
use crate::record::hunt::{Finding, Moment, Standing};
use crate::record::trail::Trail;
use crate::record::{FaultSpan, Results, folder, logs};
use crate::run::Script;
use crate::schedule::shrink::lone_episodes;
use crate::schedule::{SCHEDULE_FILE, Schedule, edit};

const CONFIRMING_REPLAYS: usize = 3;
/// Of one finding's timelines, in the hope of one that comes back, or comes back more often.
const MOST_LOOKS: usize = 3;
/// They bound the disk space.
const MOST_FINDINGS: usize = 20;
const MOST_MOMENTS: usize = 8;

/// A failure of the finding with this number, to be followed up.
pub struct Lead {
    number: usize,
    sought: Sought,
    /// The episode that most likely caused it, which is quick to try alone.
    likeliest: Option<Schedule>,
    /// As it was planned, and with its faults as long as they really were.
    whole: [Schedule; 2],
}

impl Lead {
    fn new(number: usize, schedule: Schedule, results: &Results, property: &str) -> Self {
        let with = |steps| Schedule { steps, ..schedule.clone() };
        let (evidence, is_one_timeline) =
            (evidence_of(&schedule.steps, results, &[], property, &[]), results.timelines.len() == 1);
        let likeliest = lone_episodes(&edit::merge_waits(&schedule.steps), &evidence)
            .into_iter()
            .next()
            .filter(|_| is_one_timeline);
        let real_length = |id: &str| {
            let span = results
                .timelines
                .first()?
                .faults
                .iter()
                .find(|span| span.id.as_deref() == Some(id) && is_one_timeline)?;
            Some(span.end? - span.start)
        };
        let stretched = with(edit::stretch(&schedule.steps, real_length));
        let sought = Sought::as_in(results, property);
        Self { number, sought, likeliest: likeliest.map(|it| with(it.steps)), whole: [schedule.clone(), stretched] }
    }
}

impl<B: Backend> Hunter<'_, B> {
    /// Those of a hunt that was stopped in the middle of them.
    pub(super) fn unfinished_leads(&self) -> Result<Vec<Lead>> {
        let shrinks = self.record.borrow().settings.effort.most_runs > 0;
        let is_unfinished =
            |finding: &&Finding| finding.replays == 0 || (finding.status == Standing::Confirmed && shrinks);
        let lead = |finding: &Finding| {
            let schedule = Schedule::read(&finding.schedule)?.0;
            let symptom = finding.symptoms.first().filter(|_| finding.status == Standing::Unconfirmed).cloned();
            let sought = Sought { property: finding.property.clone(), symptom };
            Ok(Lead { number: finding.number, sought, likeliest: None, whole: [schedule.clone(), schedule] })
        };
        self.record.borrow().findings.iter().filter(is_unfinished).map(lead).collect()
    }

    /// The timeline had begun at `began`, and `what` describes it.
    pub(super) fn take_failure(&self, tried: Tried, began: f64, what: &str) -> Result<Option<Lead>> {
        let (schedule, results, findings) =
            (tried.schedule()?, tried.results(), &mut self.record.borrow_mut().findings);
        let (first, symptom) = (failures(results)[0], symptoms(results).swap_remove(0));
        if let Some(known) = findings.iter_mut().find(|known| known.symptoms.contains(&symptom)) {
            self.say(format_args!("{what}; failed as in finding {}", known.number));
            known.timelines += 1;
            let is_worth_a_look =
                known.looks < MOST_LOOKS && is_unreliable(known) && tried.shows(&Sought::any_of(&known.property));
            known.looks += usize::from(is_worth_a_look);
            return Ok(is_worth_a_look.then(|| Lead::new(known.number, schedule, results, &known.property)));
        }
        self.say(format_args!("{what}; FAILED: {}", first.name.replace(char::is_control, " ")));
        if findings.len() >= MOST_FINDINGS {
            return Ok(None);
        }
        let number = findings.last().map_or(1, |last| last.number + 1);
        let failed_at = first.counterexample.as_ref().map_or(0.0, |failure| failure.seconds);
        let (property, seconds) = (first.name.clone(), ((began + failed_at) * 10.0).round() / 10.0);
        let lead = Lead::new(number, schedule, results, &property);
        let found = Finding { property, seconds, number, timelines: 1, looks: 1, ..Finding::default() };
        findings.push(self.shown_by(tried, found, "-as-found")?);
        Ok(Some(lead))
    }

    pub(super) async fn follow_up(&self, lead: Lead) -> Result<()> {
        let (number, mut other) = (lead.number, None);
        self.confirm_and_shrink(lead, &mut other).await?;
        let Some(mut other) = other else { return Ok(()) };
        if self.finding(number).is_some_and(|first| first.status == Standing::Unconfirmed) {
            // The system may never fail in the same words twice.
            other.sought.symptom = None;
        }
        self.confirm_and_shrink(other, &mut None).await
    }

    /// `other` gets the lead from a replay that fails the same property in another way.
    async fn confirm_and_shrink(&self, lead: Lead, other: &mut Option<Lead>) -> Result<()> {
        let Lead { number, sought, likeliest, whole } = lead;
        // It may have been joined to another, or settled by an earlier lead.
        let Some(Finding { status, .. }) =
            self.finding(number).filter(|it| it.status != Standing::Shrunk || is_unreliable(it))
        else {
            return Ok(());
        };
        let (mut replays, mut confirmed, trail) = (0, None, Trail::default());
        let wholes = whole.iter().cycle().take(CONFIRMING_REPLAYS).map(|schedule| (schedule, 1));
        for (schedule, counts) in likeliest.iter().map(|schedule| (schedule, 0)).chain(wholes) {
            if confirmed.is_none() && !self.is_stopped() {
                trail.take();
                let began = self.seconds();
                match self.trials.run_alone(&Script::Given(schedule, None), &trail).await {
                    Ok(tried) if tried.shows(&sought) => confirmed = Some((schedule.clone(), tried)),
                    Ok(tried) if other.is_none() && tried.shows(&Sought::any_of(&sought.property)) => {
                        *other = self.take_failure(tried, began, &format!("a replay of finding {number}"))?;
                    }
                    _ => {}
                }
                replays += if confirmed.is_some() { 1 } else { counts * usize::from(!self.is_stopped()) };
            }
        }
        let Some((schedule, tried)) = confirmed else {
            if status == Standing::Unconfirmed && replays == CONFIRMING_REPLAYS {
                self.say(format_args!("finding {number} did not come back in {replays} replays"));
                self.change(number, |finding| finding.replays = replays);
            }
            return Ok(());
        };

        // So that an interruption loses nothing.
        let keep = |tried, replays| {
            let Some(known) = self.finding(number).filter(|known| known.status != Standing::Shrunk) else { return };
            let finding =
                self.shown_by(tried, Finding { status: Standing::Confirmed, replays, reproduced: 1, ..known }, "");
            self.note_trouble(
                finding.map(|finding| self.change(number, |known| *known = finding)).and_then(|()| self.save_so_far()),
            );
        };
        let (results, marks, effort) = (tried.results().clone(), trail.take(), self.record.borrow().settings.effort);
        if status == Standing::Unconfirmed {
            self.say(format_args!("finding {number} is confirmed"));
            keep(tried, replays);
        }
        if effort.most_runs > 0 {
            let failing = Failing { schedule, sought: &sought, results: &results, marks: &marks };
            self.take_shrunk(
                number,
                shrink(&self.trials, failing, &self.nodes, effort, &|tried| keep(tried, 1)).await,
            )?;
        }
        Ok(())
    }

    fn take_shrunk(&self, number: usize, Measured { schedule, replays, reproduced, example }: Measured) -> Result<()> {
        let Some(known) = self.finding(number) else { return Ok(()) };
        let is_better = known.status != Standing::Shrunk || reproduced * known.replays > known.reproduced * replays;
        let status = if self.is_stopped() { Standing::Confirmed } else { Standing::Shrunk };
        let Some(example) = example.filter(|_| reproduced > 0 && is_better) else {
            if known.status == Standing::Confirmed {
                self.change(number, |finding| (finding.status, finding.replays) = (status, finding.replays + replays));
            }
            return Ok(());
        };
        let faults = plural(schedule.faults().count(), "fault");
        self.say(format_args!(
            "finding {number} needs {faults}, and failed in {reproduced} of {}",
            plural(replays, "replay")
        ));
        let shrunk = self.shown_by(example, Finding { status, replays, reproduced, ..known.clone() }, "")?;

        let (findings, own_recipe) = (&mut self.record.borrow_mut().findings, recipe(&schedule));
        let has_same_cause = |other: &&mut Finding| {
            let is_alike = |(theirs, _): (Schedule, _)| own_recipe.is_some() && recipe(&theirs) == own_recipe;
            other.number != number
                && other.status == Standing::Shrunk
                && Schedule::read(&other.schedule).is_ok_and(is_alike)
        };
        let Some(other) = findings.iter_mut().find(has_same_cause) else {
            findings.iter_mut().filter(|it| it.number == number).for_each(|it| *it = shrunk.clone());
            return Ok(());
        };
        self.say(format_args!("finding {number} needs the same faults as finding {}, and joins it", other.number));
        (other.timelines, other.seconds) = (other.timelines + shrunk.timelines, other.seconds.min(shrunk.seconds));
        other.symptoms.extend(shrunk.symptoms);
        let is_new = shrunk.property != other.property && !other.also_failed.contains(&shrunk.property);
        other.also_failed.extend(is_new.then_some(shrunk.property));
        findings.retain(|finding| finding.number != number);
        Ok(())
    }

    fn finding(&self, number: usize) -> Option<Finding> {
        self.record.borrow().findings.iter().find(|finding| finding.number == number).cloned()
    }

    fn change(&self, number: usize, change: impl FnOnce(&mut Finding)) {
        self.record.borrow_mut().findings.iter_mut().find(|finding| finding.number == number).map(change);
    }

    /// Keeps a failing run as the one that shows the finding. Its folder's name ends in `suffix`.
    fn shown_by(&self, tried: Tried, finding: Finding, suffix: &str) -> Result<Finding> {
        let (schedule, folder) = (tried.schedule()?, self.folder.join(format!("finding-{}{suffix}", finding.number)));
        let results = tried.keep(&folder, self.trials.runner)?;
        let failure = failure_of(&results, &finding.property).cloned();
        let timeline = failure.as_ref().map_or(0, |failure| failure.timeline);
        let moment = |fault: &FaultSpan| {
            let log_folder = folder::of_logs(&folder, timeline).join(fault.services.first()?);
            let moment = results.moment(fault.start);
            let logs = logs::marked(&logs::around(&log_folder, moment), moment, &fault.description);
            Some(Moment {
                seconds: fault.start,
                fault: fault.description.clone(),
                services: fault.services.clone(),
                logs,
            })
        };
        let faults = results.timelines.get(timeline).map_or(&[][..], |timeline| &timeline.faults);
        Ok(Finding {
            schedule: results.record.join(SCHEDULE_FILE),
            // The first stands, so that its like is still known again.
            symptoms: Vec::from_iter(IndexSet::<String>::from_iter(
                finding.symptoms.first().cloned().into_iter().chain(symptoms(&results)),
            )),
            also_failed: results
                .failures()
                .map(|it| it.name.clone())
                .filter(|name| *name != finding.property)
                .collect(),
            faults: schedule.faults().count(),
            steps: schedule.in_words(),
            moments: faults[faults.len().saturating_sub(MOST_MOMENTS)..].iter().filter_map(moment).collect(),
            failure,
            ..finding
        })
    }
}

/// One that is still being followed up is not known to be.
fn is_unreliable(finding: &Finding) -> bool {
    finding.status != Standing::Confirmed && !is_reliable(finding.reproduced, finding.replays)
}

/// Its faults and their cues. `None` if they are so plain that two bugs may well need the same.
fn recipe(schedule: &Schedule) -> Option<Vec<String>> {
    let ingredients =
        schedule.faults().map(|fault| format!("{} {:?}", fault.kind(), fault.when.as_ref().map(|when| &when.cue)));
    Some(Vec::from_iter(ingredients)).filter(|all| all.len() > 1 || schedule.cues().next().is_some())
}
