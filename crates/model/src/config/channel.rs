//! A `[channel.NAME]` table.

use std::num::NonZeroU32;
use std::time::Duration;

use debwright_base::checked_string;
use jiff::Timestamp;
use serde::Deserialize;

use super::file::Config;
use super::values::ConfigDuration;
use crate::Channel;
use crate::schedule::{CronLine, Zone};

/// The settings of one channel. A channel needs no table of its own.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct ChannelTable {
    /// How many releases of each project stay published in this channel, at least 1.
    ///
    /// Default: the value of `apt.keep`.
    pub keep: Option<NonZeroU32>,
    /// When the daemon promotes releases into this channel, and from where.
    ///
    /// ```toml
    /// promote = { from = "nightly", schedule = "0 9 * * 1", soak = "3d" }
    /// ```
    ///
    /// Default: none, so releases are promoted only on request.
    pub promote: Option<Promote>,
    /// The channel's `Origin` field. This key, `label` and `suite` are for taking over a repository
    /// whose clients know other values. An empty string leaves the field out.
    ///
    /// Default: the value of `apt.origin`.
    pub origin: Option<ReleaseField>,
    /// The channel's `Label` field.
    ///
    /// Default: the value of `apt.origin`.
    pub label: Option<ReleaseField>,
    /// The channel's `Suite` field. `Codename` is always the channel's name.
    ///
    /// Default: the channel's name.
    pub suite: Option<ReleaseField>,
}

/// A channel's scheduled promotion. It takes the newest releases that have soaked, install
/// together and were not withdrawn.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Promote {
    /// The channel that the releases come from.
    ///
    /// Required.
    pub from: Channel,
    /// When to promote, in the same form as a project's `schedule`.
    ///
    /// Required.
    pub schedule: CronLine,
    /// The time zone of the schedule.
    ///
    /// Default: `"UTC"`.
    #[serde(default)]
    pub timezone: Zone,
    /// How long a release must have been in the channel `from`.
    ///
    /// Default: `"0s"`.
    #[serde(default)]
    pub soak: Soak,
}

impl Promote {
    /// Returns the time of the first scheduled promotion after `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.schedule.next_after(&self.timezone, time).map(|next| next.timestamp())
    }
}

/// A duration that may be zero, such as `3d` or `0s`.
#[derive(Debug, Clone, Copy, Default, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Soak(pub Duration);

impl TryFrom<String> for Soak {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if humantime::parse_duration(text.trim()).is_ok_and(|span| span.is_zero()) {
            return Ok(Self::default());
        }
        ConfigDuration::try_from(text).map(|span| Self(span.0))
    }
}

checked_string!(
    /// The value of a field in a channel's `InRelease`.
    ReleaseField,
    |text| {
        if text.len() <= 200 && !text.contains(char::is_control) {
            return Ok(());
        }
        Err("this must be one line of at most 200 bytes".to_owned())
    }
);

/// Returns the dotted path and a message for each problem in the `[channel.NAME]` tables.
pub(super) fn problems(config: &Config) -> Vec<(String, String)> {
    let known = config.channel_names();
    let other_spelling = |name: &Channel| {
        known
            .iter()
            .find(|other| **other != name && other.as_str().eq_ignore_ascii_case(name.as_str()))
    };
    let mut problems = Vec::new();
    for (name, table) in &config.channels {
        let from = table.promote.as_ref().map(|promote| &promote.from);
        if from == Some(name) {
            problems.push((
                format!("channel.{name}.promote.from"),
                "a channel cannot be promoted into itself".to_owned(),
            ));
        }
        for (key, channel) in [("", Some(name)), (".promote.from", from)] {
            if let Some(other) = channel.and_then(other_spelling) {
                let message = format!(
                    "the config also has a channel {other}, which differs only in letter case"
                );
                problems.push((format!("channel.{name}{key}"), message));
            }
        }
    }
    problems
}
