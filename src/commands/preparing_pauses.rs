//! Describes a pause or an unpause for an operator.

use anyhow::{Context, Result};
use debwright_engine::journal::Automation;
use debwright_model::ReleaseLine;

use super::action::{Action, Prepared, Request, Work};
use super::command::{Command, PauseArgs};
use super::preparing::Preparer;

impl Preparer<'_> {
    pub(super) fn pause(&self, automation: &Automation) -> Result<Prepared> {
        let effect = match automation {
            Automation::Releases(_) => {
                "Nothing is released automatically: not on schedule, after a push, or after a \
                 dependency's release. A run that has begun continues."
            }
            Automation::PromotionsInto(_) => {
                "The schedule promotes nothing into the channel. You can still promote by hand."
            }
        };
        let mut sentences = vec![effect.to_owned()];
        if let Some(reason) = self.journal.pause_of(automation)? {
            sentences.push(format!("It is already {reason}."));
        }
        self.assemble(automation, "Pause", Action::pause(automation), Command::Pause, sentences)
    }

    pub(super) fn unpause(&self, automation: &Automation) -> Result<Prepared> {
        let mut sentences = match (self.journal.pause_of(automation)?, automation) {
            (None, _) => vec!["It is not paused, so nothing changes.".to_owned()],
            (Some(reason), Automation::Releases(line)) => vec![
                format!("At present, {line} is {reason}."),
                "Automatic releases resume with the next scheduled run or push.".to_owned(),
            ],
            (Some(reason), Automation::PromotionsInto(_)) => vec![
                format!("At present, {automation} are {reason}."),
                "They resume at the next scheduled time.".to_owned(),
            ],
        };
        if let Automation::Releases(line) = automation {
            sentences.extend(self.withdrawal_warning(line)?);
            sentences.extend(self.remaining_pauses(line)?);
        }
        self.assemble(
            automation,
            "Unpause",
            Action::unpause(automation),
            Command::Unpause,
            sentences,
        )
    }

    /// Names the related projects that stay paused when this line is unpaused.
    fn remaining_pauses(&self, line: &ReleaseLine) -> Result<Vec<String>> {
        let stack = &self.config.stack;
        let name = &line.project;
        let related: Vec<_> = match line.branch {
            Some(_) => vec![name],
            None => stack.dependencies_of(name).chain(stack.dependants_of(name)).collect(),
        };
        let mut sentences = Vec::new();
        for project in related {
            if self.journal.paused(project)?.is_some() {
                sentences.push(format!("{project} stays paused."));
            }
        }
        Ok(sentences)
    }

    fn assemble(
        &self,
        automation: &Automation,
        verb: &str,
        action: Action,
        command: fn(PauseArgs) -> Command,
        sentences: Vec<String>,
    ) -> Result<Prepared> {
        let args = PauseArgs::from(automation);
        args.resolve(self.config)?;
        let (project, title) = match automation {
            Automation::Releases(line) => (&line.project, format!("{verb} {line}")),
            // Every action is recorded under a project.
            Automation::PromotionsInto(_) => {
                let first =
                    self.config.projects.keys().next().context("the config has no project")?;
                (first, format!("{verb} {automation}"))
            }
        };
        Ok(Prepared {
            request: Request { action, digest: None },
            project: project.clone(),
            title,
            sentences,
            work: Work::Other(command(args)),
        })
    }
}
