//! Recognises copies of the same change by their commit messages.

use super::Settings;
use super::message::{Mentions, Message};

/// What a commit message says about the change that it describes.
pub struct ChangeIdentity {
    commit: String,
    summary: String,
    tickets: Vec<String>,
    change_id: Option<String>,
    /// The commits that this commit was cherry-picked from. Their ids may be abbreviated.
    pub copied_from: Vec<String>,
}

impl ChangeIdentity {
    pub fn new(commit: String, message: &[u8], settings: &Settings) -> Self {
        let Message { summary, tickets, change_id, copied_from, .. } =
            Message::parse(message, settings);
        let tickets = Mentions::of(message, settings).merged_with(&tickets);
        let tickets = tickets.into_iter().map(|ticket| ticket.id).collect();
        Self { commit, summary, tickets, change_id, copied_from }
    }

    /// Whether the two commits have the same `Change-Id`, go back to the same commit through
    /// cherry-picks, or have both a ticket and their summary in common.
    pub fn is_same_change(&self, other: &Self) -> bool {
        let has_common_origin = self.origins().any(|own| {
            other.origins().any(|theirs| own.starts_with(theirs) || theirs.starts_with(own))
        });
        let has_common_ticket = self.tickets.iter().any(|ticket| other.tickets.contains(ticket));
        has_common_origin
            || (self.change_id.is_some() && self.change_id == other.change_id)
            || (has_common_ticket && self.summary.eq_ignore_ascii_case(&other.summary))
    }

    fn origins(&self) -> impl Iterator<Item = &String> {
        self.copied_from.iter().chain([&self.commit])
    }
}
