//! Release notes: the changes between two releases, each once, grouped by ticket and bounded.

mod message;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use debwright_base::text;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use message::Message;
pub use message::{Mentions, Ticket};
pub use settings::Settings;

const MAX_CHANGES: usize = 300;
const MAX_FILES: usize = 50;
/// Bytes of JSON for the changes, and apart from that for their files, so that a few huge commits
/// crowd out no summary.
const CHANGES_ROOM: usize = 96 << 10;
const FILES_ROOM: usize = 48 << 10;
const MAX_TEXT: usize = 32 << 10;

pub struct Commit {
    pub id: String,
    pub author: String,
    /// In whatever encoding it was written.
    pub message: Vec<u8>,
    pub files: Vec<String>,
    pub more_files: usize,
}

/// Each `more_` field counts what was left out of the list of that name.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// Changes with the same first ticket are together, newest first; those without one are last.
    pub changes: Vec<Change>,
    pub more_changes: usize,
    pub added_symbols: Vec<String>,
    pub more_added_symbols: usize,
    /// The breaks of the ABI that someone has accepted.
    pub abi_breaks: Vec<String>,
    /// Of notes that have just been made: the changes that they have no room for, for `find`.
    #[serde(skip)]
    pub unlisted: Option<Box<Notes>>,
}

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
    /// `unread` counts further commits that are not among `newest_first`.
    pub fn new(
        newest_first: impl Iterator<Item = Commit>,
        unread: usize,
        config: &Settings,
    ) -> Self {
        let mut notes = Self { more_changes: unread, ..Self::default() };
        let (mut seen, mut no_room) = (Seen::default(), notes.clone());
        let (mut changes_size, mut files_size) = (0, 0);
        for commit in newest_first {
            let message = Message::parse(&commit.message, config);
            if !seen.is_new(&message, &commit) {
                continue;
            }
            let (files, unlisted) = if message.files.is_empty() {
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
                more_files: files.len() + unlisted,
            };
            changes_size += json_size(&change);
            if changes_size > CHANGES_ROOM || notes.changes.len() == MAX_CHANGES {
                notes.more_changes += 1;
                no_room.changes.push(change);
                continue;
            }
            let files = files.iter().take(MAX_FILES).map(|file| text::line(file, 200));
            change.files.extend(files.take_while(|file| {
                files_size += json_size(file);
                files_size <= FILES_ROOM
            }));
            change.more_files -= change.files.len();
            notes.changes.push(change);
        }
        let order: Vec<_> = notes.changes.iter().map(|c| c.tickets.first().cloned()).collect();
        notes.changes.sort_by_cached_key(|change| {
            let ticket = change.tickets.first();
            (ticket.is_none(), order.iter().position(|other| other.as_ref() == ticket))
        });
        Self { unlisted: Some(Box::new(no_room)), ..notes }
    }

    /// How many changes there are, with those that were left out.
    pub fn count(&self) -> usize {
        self.changes.len() + self.more_changes
    }

    /// The items of a Debian changelog entry, unwrapped.
    pub fn changelog(&self) -> Vec<String> {
        let items = self.changes.iter().map(|change| match ids(&change.tickets) {
            tickets if tickets.is_empty() => change.summary.clone(),
            tickets => format!("{tickets}: {}", change.summary),
        });
        items.chain(left_out(self.more_changes)).collect()
    }

    /// The changelog's items for the accepted breaks, which are known only once it is written.
    pub fn abi_changelog(&self) -> Vec<String> {
        self.abi_breaks.iter().map(|line| format!("ABI break: {line}")).collect()
    }

    /// For a tag's message and the terminal. Text from commits never starts a line, and no line's
    /// first word ends in a colon, so that none can pass for a trailer or a signature.
    pub fn text(&self) -> String {
        let mut text = String::new();
        if !self.abi_breaks.is_empty() {
            text += "Accepted ABI break\n";
            text.extend(self.abi_breaks.iter().map(|line| format!("  * {line}\n")));
        }
        let mut shown = 0;
        for (heading, change) in self.headed() {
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
        text.extend(left_out(self.count() - shown).map(|line| format!("\n{line}\n")));
        if !self.added_symbols.is_empty() {
            let symbols = text::list(&self.added_symbols, 50, self.more_added_symbols);
            text += &format!("\nNew symbols\n  * {symbols}\n");
        }
        text.trim().to_owned()
    }

    /// Each change, with a heading where a group starts.
    pub fn headed(&self) -> impl Iterator<Item = (Option<Heading<'_>>, &Change)> {
        let groups = self.changes.chunk_by(|a, b| a.tickets.first() == b.tickets.first());
        groups.enumerate().flat_map(|(index, group)| {
            let plain = Heading::Plain(if index == 0 { "Changes" } else { "Other changes" });
            let mut heading = Some(group[0].tickets.first().map_or(plain, Heading::Ticket));
            group.iter().map(move |change| (heading.take(), change))
        })
    }
}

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

/// One bounded line for each break in a gate's words, where its details follow it indented.
pub fn abi_breaks(words: &str) -> Vec<String> {
    let joined = words
        .replace(":\n    ", ": ")
        .replace("\n    ", ", ")
        .replace(":\n  ", ": ")
        .replace("\n  ", "; ");
    joined.lines().take(20).map(|line| text::line(line, 1000)).collect()
}

/// The line that counts the changes that a rendering has no room for.
pub fn left_out(count: usize) -> Option<String> {
    (count > 0).then(|| format!("And {}.", text::counted(count, "more change")))
}

fn ids(tickets: &[Ticket]) -> String {
    tickets.iter().map(|ticket| ticket.id.as_str()).collect::<Vec<_>>().join(", ")
}

fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len() + 1)
}

/// Digests of what identifies the changes so far.
#[derive(Default)]
struct Seen(HashSet<[u8; 32]>);

impl Seen {
    /// Equal text alone proves little ("Fix a typo"), so one of the two must say that it is a copy,
    /// or both must touch the same files.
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
        let (any, copy) = (key("any", &message.text), key("copy", &message.text));
        let twin = self.0.contains(if message.copied { &any } else { &copy });
        self.0.insert(any);
        self.0.extend(message.copied.then_some(copy));
        self.0.insert(key(&format!("{:?}", commit.files), &message.text)) && !twin
    }
}
