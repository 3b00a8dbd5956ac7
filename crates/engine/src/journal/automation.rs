//! The pauses and the schedules of automatic releases and promotions.

use std::fmt;

use anyhow::Result;
use debwright_model::config::{Config, Project};
use debwright_model::{Channel, ProjectName, ReleaseLine};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::database::{Journal, parsed};

/// Something that the daemon does by itself, and that has a schedule and a pause.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Automation {
    Releases(ReleaseLine),
    PromotionsInto(Channel),
}

impl Automation {
    /// Returns everything that can publish a project's releases in a channel by itself.
    pub fn that_publish(config: &Config, project: &ProjectName, channel: &Channel) -> Vec<Self> {
        let lines = config.projects.get(project).into_iter().flat_map(Project::lines);
        let mut all: Vec<_> = lines
            .filter(|line| line.channel == *channel)
            .map(|line| Self::Releases(line.line()))
            .collect();
        if config.scheduled_promotion(channel).is_ok() {
            all.push(Self::PromotionsInto(channel.clone()));
        }
        all
    }

    fn key(&self) -> String {
        match self {
            Self::Releases(line) => line.key(),
            Self::PromotionsInto(channel) => format!("channel:{channel}"),
        }
    }

    /// Returns the command that ends the pause.
    pub fn unpause_command(&self) -> String {
        match self {
            Self::Releases(line) => format!("debwright unpause {}", line.arguments()),
            Self::PromotionsInto(channel) => format!("debwright unpause --channel {channel}"),
        }
    }
}

/// Writes a phrase such as "automatic releases of gpu".
impl fmt::Display for Automation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Releases(line) => write!(f, "automatic releases of {line}"),
            Self::PromotionsInto(channel) => write!(f, "scheduled promotions into {channel}"),
        }
    }
}

impl Journal {
    /// Returns the reason why the project's automatic releases are paused, or `None` if they are
    /// not.
    pub fn paused(&self, project: &ProjectName) -> Result<Option<String>> {
        self.pause_of(&Automation::Releases(project.main_line()))
    }

    /// Returns the reason why a line's automatic releases are paused. The pause of a project also
    /// applies to its maintenance branches.
    pub fn line_paused(&self, line: &ReleaseLine) -> Result<Option<String>> {
        Ok(self.pause_of(&Automation::Releases(line.clone()))?.or(self.paused(&line.project)?))
    }

    /// Returns the paused automations that can publish a project in a channel, apart from the
    /// project's main line.
    pub fn other_pauses(
        &self,
        config: &Config,
        project: &ProjectName,
        channel: &Channel,
    ) -> Result<Vec<Automation>> {
        let main_line = Automation::Releases(project.main_line());
        let mut paused = Vec::new();
        for automation in Automation::that_publish(config, project, channel) {
            if automation != main_line && self.pause_of(&automation)?.is_some() {
                paused.push(automation);
            }
        }
        Ok(paused)
    }

    /// Returns the reason that was given to [`Self::set_paused`].
    pub fn pause_of(&self, automation: &Automation) -> Result<Option<String>> {
        let query = "SELECT paused FROM projects WHERE name = ?";
        Ok(self.db.query_row(query, [automation.key()], |row| row.get(0)).optional()?.flatten())
    }

    /// Pauses the automation with a reason, or resumes it for `None`.
    pub fn set_paused(&self, automation: &Automation, reason: Option<&str>) -> Result<()> {
        let query = "INSERT INTO projects (name, paused) VALUES (?1, ?2)
                     ON CONFLICT DO UPDATE SET paused = ?2";
        self.db.execute(query, params![automation.key(), reason])?;
        Ok(())
    }

    /// Records the schedule, and returns the time up to which its scheduled runs have
    /// been handled. A new or changed schedule starts at `now`.
    pub fn follow_schedule(
        &self,
        automation: &Automation,
        schedule: &str,
        now: Timestamp,
    ) -> Result<Timestamp> {
        self.db.execute(
            "INSERT INTO projects (name, schedule, scheduled_until) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET schedule = ?2, scheduled_until = ?3
             WHERE schedule IS NOT ?2",
            params![automation.key(), schedule, now.to_string()],
        )?;
        let query = "SELECT scheduled_until FROM projects WHERE name = ?";
        Ok(self.db.query_row(query, [automation.key()], |row| parsed(row, 0))?)
    }

    /// Forgets the schedule, so that any later schedule counts as new.
    pub fn forget_schedule(&self, automation: &Automation) -> Result<()> {
        self.db.execute(
            "UPDATE projects SET schedule = NULL WHERE name = ? AND schedule IS NOT NULL",
            [automation.key()],
        )?;
        Ok(())
    }

    /// Records that the scheduled runs up to `time` have been handled.
    pub fn set_scheduled_until(&self, automation: &Automation, time: Timestamp) -> Result<()> {
        self.db.execute(
            "UPDATE projects SET scheduled_until = ? WHERE name = ?",
            params![time.to_string(), automation.key()],
        )?;
        Ok(())
    }
}
