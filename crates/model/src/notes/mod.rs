//! Release notes: the changes between two releases, without duplicates, grouped by ticket and
//! limited in size.

mod identity;
mod message;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use debwright_base::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use identity::ChangeIdentity;
use message::Message;
pub use message::{Mentions, Ticket};
pub use settings::Settings;

const MAX_CHANGES: usize = 300;
const MAX_FILES: usize = 50;
/// The limit for the changes, in bytes of JSON.
const MAX_CHANGES_SIZE: usize = 96 << 10;
/// The limit for the changes' files. It is separate, so that a few huge commits cannot crowd out
/// the summaries of others.
const MAX_FILES_SIZE: usize = 48 << 10;
const MAX_TEXT: usize = 32 << 10;

/// A commit that release notes are made from.
pub struct Commit {
    pub id: String,
    pub author: String,
    /// The raw message, in whatever encoding it was written.
    pub message: Vec<u8>,
    pub files: Vec<String>,
    /// How many changed files were left out of `files`.
    pub more_files: usize,
}

/// The notes of one release. Each `more_` field counts what was left out of the list of that name.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The changes, newest first, grouped by their first ticket. Changes without a ticket come
    /// last.
    pub changes: Vec<Change>,
    pub more_changes: usize,
    pub added_symbols: Vec<String>,
    pub more_added_symbols: usize,
    /// The ABI breaks that someone has accepted.
    pub abi_breaks: Vec<String>,
    /// The changes that did not fit, which `find` still indexes. Only newly made notes have them.
    #[serde(skip)]
    pub unlisted: Option<Box<Notes>>,
}

/// One commit in the release notes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub commit: String,
    pub author: String,
    pub summary: String,
    pub tickets: Vec<Ticket>,
    pub reviews: Vec<String>,
    pub files: Vec<String>,
    pub more_files: usize,
}

impl Notes {
    /// Makes the notes from commits. `unread` counts further commits that are not in
    /// `newest_first`.
    pub fn new(
        newest_first: impl Iterator<Item = Commit>,
        unread: usize,
        config: &Settings,
    ) -> Self {
        let mut notes = Self { more_changes: unread, ..Self::default() };
        let mut overflow = notes.clone();
        let mut seen = Seen::default();
        let mut changes_size = 0;
        let mut files_size = 0;
        for commit in newest_first {
            let message = Message::parse(&commit.message, config);
            if !seen.is_new(&message, &commit) {
                continue;
            }
            let (files, more_files) = if message.files.is_empty() {
                (commit.files, commit.more_files)
            } else {
                (message.files, 0)
            };
            let mut change = Change {
                commit: commit.id,
                author: text::line(&commit.author, 100),
                summary: message.summary,
                tickets: message.tickets,
                reviews: message.reviews,
                files: Vec::new(),
                more_files: files.len() + more_files,
            };
            changes_size += json_size(&change);
            if changes_size > MAX_CHANGES_SIZE || notes.changes.len() == MAX_CHANGES {
                notes.more_changes += 1;
                overflow.changes.push(change);
                continue;
            }

            let files = files.iter().take(MAX_FILES).map(|file| text::line(file, 200));
            change.files.extend(files.take_while(|file| {
                files_size += json_size(file);
                files_size <= MAX_FILES_SIZE
            }));
            change.more_files -= change.files.len();
            notes.changes.push(change);
        }

        let order: Vec<_> =
            notes.changes.iter().map(|change| change.tickets.first().cloned()).collect();
        notes.changes.sort_by_cached_key(|change| {
            let ticket = change.tickets.first();
            (ticket.is_none(), order.iter().position(|other| other.as_ref() == ticket))
        });
        Self { unlisted: Some(Box::new(overflow)), ..notes }
    }

    /// Counts the changes, including those that were left out.
    pub fn count(&self) -> usize {
        self.changes.len() + self.more_changes
    }

    /// Returns the items of a Debian changelog entry, without line wrapping.
    pub fn changelog(&self) -> Vec<String> {
        let items = self.changes.iter().map(|change| {
            if change.tickets.is_empty() {
                change.summary.clone()
            } else {
                format!("{}: {}", ids(&change.tickets), change.summary)
            }
        });
        items.chain(left_out(self.more_changes)).collect()
    }

    /// Returns the changelog items for the accepted ABI breaks. They are separate because the
    /// breaks are known only after the changelog has been written.
    pub fn abi_changelog(&self) -> Vec<String> {
        self.abi_breaks.iter().map(|line| format!("ABI break: {line}")).collect()
    }

    /// Renders the notes for a tag's message or the terminal.
    ///
    /// Text from commits never starts a line, and no line's first word ends in a colon. So no line
    /// can be mistaken for a trailer or a signature.
    pub fn text(&self) -> String {
        let mut text = String::new();
        if !self.abi_breaks.is_empty() {
            text += "Accepted ABI break\n";
            text.extend(self.abi_breaks.iter().map(|line| format!("  * {line}\n")));
        }

        let mut shown = 0;
        for (heading, change) in self.changes_with_headings() {
            if text.len() > MAX_TEXT {
                break;
            }
            text += &match heading {
                Some(Heading::Ticket(Ticket { id, url: Some(url) })) => format!("\n{id} <{url}>\n"),
                Some(heading) => format!("\n{}\n", heading.name()),
                None => String::new(),
            };
            text += &change.text();
            shown += 1;
        }
        if let Some(line) = left_out(self.count() - shown) {
            text += &format!("\n{line}\n");
        }
        if !self.added_symbols.is_empty() {
            let symbols = text::list(&self.added_symbols, 50, self.more_added_symbols);
            text += &format!("\nNew symbols\n  * {symbols}\n");
        }
        text.trim().to_owned()
    }

    /// Returns each change, with a heading for the first change of each group.
    pub fn changes_with_headings(&self) -> impl Iterator<Item = (Option<Heading<'_>>, &Change)> {
        let groups = self.changes.chunk_by(|a, b| a.tickets.first() == b.tickets.first());
        groups.enumerate().flat_map(|(index, group)| {
            let plain = Heading::Plain(if index == 0 { "Changes" } else { "Other changes" });
            let mut heading = Some(group[0].tickets.first().map_or(plain, Heading::Ticket));
            group.iter().map(move |change| (heading.take(), change))
        })
    }
}

/// The heading of a group of changes.
pub enum Heading<'a> {
    Ticket(&'a Ticket),
    Plain(&'static str),
}

impl Heading<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Ticket(ticket) => &ticket.id,
            Self::Plain(name) => name,
        }
    }
}

impl Change {
    fn text(&self) -> String {
        let commit = &self.commit[..self.commit.floor_char_boundary(10)];
        let mut text = format!("  * {} ({commit}, {})\n", self.summary, self.author);
        if let [_, others @ ..] = &self.tickets[..]
            && !others.is_empty()
        {
            text += &format!("    also for {}\n", ids(others));
        }
        text.extend(self.reviews.iter().map(|url| format!("    reviewed at {url}\n")));
        if !self.files.is_empty() {
            text += &format!("    changed in {}\n", text::list(&self.files, 5, self.more_files));
        }
        text
    }
}

/// Condenses a gate's description of ABI breaks into one line of limited length for each break. In
/// the description, the details of a break follow it on indented lines.
pub fn abi_breaks(detail: &str) -> Vec<String> {
    let joined = detail
        .replace(":\n    ", ": ")
        .replace("\n    ", ", ")
        .replace(":\n  ", ": ")
        .replace("\n  ", "; ");
    joined.lines().take(20).map(|line| text::line(line, 1000)).collect()
}

/// Returns the line that counts the changes that did not fit, if there are any.
pub fn left_out(count: usize) -> Option<String> {
    (count > 0).then(|| format!("And {}.", text::counted(count, "more change")))
}

fn ids(tickets: &[Ticket]) -> String {
    tickets.iter().map(|ticket| ticket.id.as_str()).join(", ")
}

fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len() + 1)
}

/// Digests that identify the changes seen so far.
#[derive(Default)]
struct Seen(HashSet<[u8; 32]>);

impl Seen {
    /// Records a commit, and returns whether its change has not been seen before.
    ///
    /// Equal messages alone prove little ("Fix a typo"). Without a `Change-Id`, one of the two
    /// commits must also be marked as a copy, or both must touch the same files.
    fn is_new(&mut self, message: &Message, commit: &Commit) -> bool {
        let key = |kind: &str, text: &str| -> [u8; 32] {
            Sha256::new().chain_update(kind).chain_update([0]).chain_update(text).finalize().into()
        };
        if let Some(id) = &message.change_id {
            return self.0.insert(key("id", id));
        }
        if message.text.is_empty() {
            return true;
        }

        let any_key = key("any", &message.text);
        let copy_key = key("copy", &message.text);
        let is_copy = !message.copied_from.is_empty();
        let is_duplicate = self.0.contains(if is_copy { &any_key } else { &copy_key });
        self.0.insert(any_key);
        if is_copy {
            self.0.insert(copy_key);
        }
        let is_new_for_files = self.0.insert(key(&format!("{:?}", commit.files), &message.text));
        is_new_for_files && !is_duplicate
    }
}
