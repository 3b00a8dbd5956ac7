//! The verify step: running the gates, and what their verdict means for the run.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::facts::Task;
use super::jobs;
use super::work::Work;
use crate::apt::Repository;
use crate::base::clock::now;
use crate::base::fs;
use crate::journal::Document;
use crate::model::{Acceptance, Check, CheckStatus, Findings, Kind, UNCHECKED};
use crate::notes;
use crate::verify::{Gate, Verdict};

impl Work<'_> {
    pub fn verify(&mut self, task: Task) -> Result<String> {
        if !self.session.config.projects.contains_key(&self.run.project) {
            return Ok("not run: the config has no such project".to_owned());
        }
        let mut verdict = self.run_gates()?;
        let has_failed =
            |verdict: &Verdict| verdict.checks.iter().any(|it| it.status == CheckStatus::Failed);
        if task == Task::Release {
            let breaks = notes::abi_breaks(verdict.accepted.as_deref().unwrap_or_default());
            if breaks != self.notes.abi_breaks && !has_failed(&verdict) {
                self.tell_of(breaks)?;
                verdict = self.run_gates()?;
            }
            // After a stop that can be accepted, the staging tree spares a second build.
            if verdict.breaks.is_empty() || !has_failed(&verdict) {
                fs::remove_tree(&self.session.config.state.work(&self.run.project))?;
            }
        }
        self.judge(verdict)
    }

    fn run_gates(&mut self) -> Result<Verdict> {
        let config = self.session.config;
        let mut gates = jobs::gates(config, self.project()?);
        gates.offers = Repository::new(config).listing(&self.run.channel)?.offers;
        gates.accept = self.accept.clone();
        let wanted = match self.run.kind {
            // Its packages have passed the rest, but this channel's clients may have much older ones.
            Kind::Promote => {
                gates.settings.baseline.clear();
                gates.accepted_earlier = self.accepted_on_the_way()?;
                &Gate::ABI
            }
            _ => Gate::ALL,
        };
        let mut log = |line: &str| drop(self.log.line(line));
        gates.run(wanted, &self.run.packages, self.session.stop, &mut log)
    }

    /// The breaks that were accepted after the channel's release, up to the one that is promoted.
    fn accepted_on_the_way(&self) -> Result<BTreeSet<String>> {
        let subject = &self.run.subject;
        let mut runs = self.journal.with_accepted_break(&self.run.project)?;
        runs.retain(|run| {
            subject.previous_version < run.subject.version && run.subject.version <= subject.version
        });
        let mut breaks = BTreeSet::new();
        for run in runs {
            breaks.extend(run.findings.abi.iter().flat_map(|change| change.breaks()));
            breaks.extend(run.breaks);
        }
        Ok(breaks)
    }

    /// Puts accepted breaks into the notes and the changelog. That is in the packages, so they are made again.
    fn tell_of(&mut self, breaks: Vec<String>) -> Result<()> {
        let plan = self.plan.as_mut().context("the run has no plan")?;
        let told = self.notes.abi_changelog();
        plan.changelog.retain(|item| !told.contains(item));
        self.notes.abi_breaks = breaks;
        plan.changelog.splice(..0, self.notes.abi_changelog());
        self.log.remark("packaging again, with the accepted break in the changelog");
        let job = self.job(Task::Release)?;
        match job.kept() {
            Some(built) => self.built = Some((job, built)),
            None => drop(self.build(Task::Release)?),
        }
        self.package(Task::Release)?;
        // No packages may stand beside a plan that they were not made by.
        let Self { journal, run, plan, notes, .. } = self;
        journal.transaction(|| {
            let id = journal.save(run)?;
            journal.put_document(id, Document::Plan, plan)?;
            journal.put_document(id, Document::Notes, notes)
        })
    }

    /// Fails if a check did; else returns which checks ran.
    fn judge(&mut self, Verdict { checks, abi, breaks, accepted }: Verdict) -> Result<String> {
        let by = self.session.caller.to_owned();
        let acceptance = accepted.map(|what| Acceptance { by, at: now(), what });
        self.notes.added_symbols = abi.iter().flat_map(|change| change.added.clone()).collect();
        self.run.findings = Findings { checks: checks.clone(), abi, acceptance };
        if !breaks.is_empty() {
            self.run.breaks = breaks;
        }
        let mut failed = Vec::new();
        for check in &checks {
            self.log.remark(&format!("{} {}: {}", check.name, check.status, check.detail));
            let finding = format!("{}: {}", check.name, check.detail);
            match check.status {
                CheckStatus::Warned => self.warn(finding),
                CheckStatus::Failed => failed.push(finding),
                CheckStatus::Passed | CheckStatus::Skipped => {}
            }
        }
        ensure!(failed.is_empty(), "{}", failed.join("\n"));
        let is_tried = |check: &Check| {
            check.status != CheckStatus::Skipped && check.name.parse().is_ok_and(Gate::is_proof)
        };
        if self.run.kind != Kind::Promote && !checks.iter().any(is_tried) {
            let why = checks.iter().find(|check| check.name == Gate::Load.as_str());
            self.warn(format!("{UNCHECKED}: {}", why.map_or("", |check| &check.detail)));
        }
        let groups = [
            (CheckStatus::Passed, "passed"),
            (CheckStatus::Warned, "warned"),
            (CheckStatus::Skipped, "not run"),
        ];
        let groups = groups.into_iter().filter_map(|(status, word)| {
            let with_status = checks.iter().filter(|check| check.status == status);
            let names: Vec<_> = with_status.map(|check| check.name.as_str()).collect();
            (!names.is_empty()).then(|| format!("{word}: {}", names.join(", ")))
        });
        Ok(groups.collect::<Vec<_>>().join("; "))
    }
}
