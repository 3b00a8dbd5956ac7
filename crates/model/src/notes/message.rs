//! Parses one commit message into its summary, tickets and review links. A Perforce import also
//! lists its files.

use std::sync::LazyLock;

use debwright_base::text;
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::settings::Settings;

const MAX_SUMMARY: usize = 300;
const MAX_TICKETS: usize = 8;
const MAX_SEARCHABLE: usize = 200;
const MAX_REVIEWS: usize = 3;
const MAX_URL: usize = 300;

/// Prefixes of names that look like the ticket `ABC-123` but are not tickets.
const STANDARDS: &[&str] =
    &["AES", "CRC", "GCC", "GPL", "IEEE", "ISO", "LGPL", "LLVM", "RFC", "RSA", "SHA", "UTF", "X86"];

/// Defines a regex that is compiled on first use.
macro_rules! pattern {
    ($(#[$doc:meta])* $name:ident = $text:expr) => {
        $(#[$doc])*
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($text).expect("a valid pattern"));
    };
}

pattern!(
    /// A possible ticket: `ABC-1`, `ABC #1`, `#1` or `CVE-2024-1`. The groups are the tracker, the
    /// separator and the number.
    TICKET = concat!(
        r"(?-u)(?:\b([A-Za-z][A-Za-z0-9]{1,15})(-| - | ?# ?)|\B#)",
        r"([0-9]{1,12}(?:-[0-9]{4,12})?)\b"
    )
);
pattern!(
    /// The key of a trailer, such as `Change-Id`, `Signed-off-by` or one of the few without a
    /// hyphen.
    TRAILER = concat!(
        r"(?i-u)^(?:[a-z]+(?:-[a-z]+)*-(?:by|id|on|to)|debwright-[a-z-]+",
        r"|bug|cc|closes|fixes|link|refs|ticket): "
    )
);
pattern!(
    /// A line that a tool adds when it copies a commit.
    COPIED = r"^(?:\[[^ ]+ commit: [0-9a-f]{7,64}\]|\(cherry picked from commit [0-9a-f]{7,64}\))$"
);
pattern!(URL = r#"https?://[^ <>"'`|\\()\[\]]+"#);
pattern!(
    /// A line that contains only a link, with or without a label.
    LINK_LINE = r"^(?:[A-Za-z -]{1,24}[:=] ?)?https?://[^ ]+$"
);
pattern!(
    /// The path of a review in Review Board, Gerrit, GitHub, GitLab or Gitea.
    REVIEW_PATH = r"/(?:r|c|\+|pulls?|merge_requests)/[0-9]+"
);

pattern!(
    /// Anything that someone may search for as a ticket, also inside a branch name or a link.
    SEARCHABLE = r"(?-u)(?:\b|_)([A-Za-z][A-Za-z0-9]{1,15}-[0-9]{1,12}(?:-[0-9]{4,12})?)"
);

/// The tickets that a message mentions anywhere. The release notes list only the certain ones.
pub struct Mentions {
    /// The mentions that are very likely tickets.
    likely: Vec<Ticket>,
    /// Everything that could be a ticket, in upper case. This includes the likely tickets.
    pub searchable: Vec<String>,
}

impl Mentions {
    /// Finds the tickets in a commit message.
    pub fn of(message: &[u8], config: &Settings) -> Self {
        let text = text::decode(message);
        let found = TICKET
            .captures_iter(&text)
            .filter(|found| !is_part_of_a_name(&text[found.get_match().end()..]));
        let likely = distinct(found.filter_map(|found| ticket(&found, config)), MAX_SEARCHABLE);
        let others = SEARCHABLE.captures_iter(&text).map(|found| found[1].to_ascii_uppercase());
        let searchable =
            distinct(likely.iter().map(|ticket| ticket.id.clone()).chain(others), MAX_SEARCHABLE);
        Self { likely, searchable }
    }

    /// Returns the tickets to show for a change: the `known` tickets from its release notes, and
    /// then the other likely tickets.
    pub fn merged_with(&self, known: &[Ticket]) -> Vec<Ticket> {
        let more =
            self.likely.iter().filter(|ticket| known.iter().all(|other| other.id != ticket.id));
        known.iter().chain(more).take(MAX_TICKETS).cloned().collect()
    }
}

/// Whether the text after a possible ticket shows that the match is part of a longer name, such as
/// `ROCM-6.2` or `PAL-2-based`.
fn is_part_of_a_name(after: &str) -> bool {
    let more = after.strip_prefix(['.', '-']);
    more.is_some_and(|more| {
        more.starts_with(|c: char| c.is_ascii_digit() || c.is_ascii_lowercase())
    })
}

/// A parsed commit message.
pub(crate) struct Message {
    pub summary: String,
    pub tickets: Vec<Ticket>,
    pub reviews: Vec<String>,
    /// The files that a Perforce import lists.
    pub files: Vec<String>,
    pub change_id: Option<String>,
    /// The commits that marker lines name as the originals of this commit.
    pub copied_from: Vec<String>,
    /// The whole message, without such marker lines and without empty lines.
    pub text: String,
}

impl Message {
    pub(crate) fn parse(bytes: &[u8], config: &Settings) -> Self {
        let decoded = text::decode(bytes).replace("\r\n", "\n");
        let all_lines = decoded.split(['\n', '\r']).map(|line| text::line(line, 2000));
        let (copy_markers, lines): (Vec<_>, Vec<_>) =
            all_lines.partition(|line| COPIED.is_match(line));
        let lines = &lines[lines.iter().take_while(|line| line.is_empty()).count()..];

        let is_perforce = lines.first().is_some_and(|line| line.starts_with("P4 to Git Change "));
        let (body, files) = match lines.iter().position(|line| line == "Affected files ...") {
            Some(files_start) if is_perforce => (&lines[1..files_start], &lines[files_start..]),
            _ if is_perforce => (&lines[1..], &[][..]),
            _ => (lines, &[][..]),
        };
        let origin = if is_perforce { Origin::Perforce } else { Origin::Git };
        let change_id = lines.iter().rev().find_map(|line| line.strip_prefix("Change-Id: "));
        Self {
            summary: summary(body, origin, config),
            tickets: tickets(body, config),
            reviews: reviews(body),
            files: files.iter().filter_map(|line| depot_path(line)).collect(),
            change_id: change_id.map(str::to_owned),
            copied_from: copy_markers.iter().filter_map(|line| copied_commit(line)).collect(),
            text: lines.iter().filter(|line| !line.is_empty()).join("\n"),
        }
    }
}

/// The version control system in which a message was written.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Git,
    Perforce,
}

/// Extracts the commit from a line that matches `COPIED`.
fn copied_commit(line: &str) -> Option<String> {
    Some(line.trim_end_matches([']', ')']).rsplit(' ').next()?.to_owned())
}

/// Extracts the path from a line such as `... //depot/a.cpp#12 edit`.
fn depot_path(line: &str) -> Option<String> {
    Some(line.strip_prefix("... ")?.rsplit_once('#')?.0.to_owned())
}

/// Returns the first paragraph of prose as one line, without tickets, links and trailers.
fn summary(body: &[String], origin: Origin, config: &Settings) -> String {
    let is_bullet = |line: &str| line.starts_with("- ") || line.starts_with("* ");
    let is_metadata = |line: &str| TRAILER.is_match(line) || LINK_LINE.is_match(line);
    let first = body.iter().enumerate().find_map(|(index, line)| {
        let (_, rest) = leading_tickets(line, config);
        let rest = if is_bullet(rest) { &rest[2..] } else { rest };
        // A subject such as `bug: wrong pitch` only looks like a trailer.
        let is_subject = index == 0 && !line.split(':').next().is_some_and(|key| key.contains('-'));
        let is_prose = !rest.is_empty() && (is_subject || !is_metadata(line));
        is_prose.then_some((index, rest))
    });
    let Some((index, start)) = first else {
        return "(no description)".to_owned();
    };

    let mut summary = start.to_owned();
    for line in &body[index + 1..] {
        // Perforce has no empty line after the subject, so a capital letter starts the body there.
        let continues_summary = line
            .starts_with(|c: char| origin == Origin::Git || c.is_lowercase())
            && !(is_bullet(line) || is_metadata(line) || summary.ends_with('.'))
            && leading_tickets(line, config).0.is_empty();
        if !continues_summary || summary.len() > MAX_SUMMARY {
            break;
        }
        summary = format!("{summary} {line}");
    }
    text::cut(&summary, MAX_SUMMARY)
}

/// Returns the tickets that start a line, a trailer's value or a reverted subject. After those come
/// the tickets of configured trackers from anywhere in the message.
fn tickets(body: &[String], config: &Settings) -> Vec<Ticket> {
    let mut leading = Vec::new();
    let mut linked = Vec::new();
    for line in body {
        let value = &line[TRAILER.find(line).map_or(0, |key| key.end())..];
        let (first, rest) = leading_tickets(value.trim_start_matches("Revert \""), config);
        leading.extend(first);
        let later = TICKET.captures_iter(rest).filter_map(|found| ticket(&found, config));
        linked.extend(later.filter(|ticket| ticket.url.is_some()));
    }
    distinct(leading.into_iter().chain(linked), MAX_TICKETS)
}

/// Splits `[A-1][A-2] - Text` or `A-1, A-2: Text` into the tickets and `Text`.
fn leading_tickets<'a>(line: &'a str, config: &Settings) -> (Vec<Ticket>, &'a str) {
    let mut tickets: Vec<Ticket> = Vec::new();
    let mut rest = line;
    loop {
        let start = rest.trim_start_matches(['[', '(', ' ', ',', '/', '&']);
        let Some(found) = TICKET.captures(start).filter(|found| found.get_match().start() == 0)
        else {
            break;
        };
        let after = &start[found.get_match().end()..];
        if is_part_of_a_name(after) {
            break;
        }

        // In `EPR #1, #2`, both tickets belong to the same tracker.
        let next = if start.starts_with('#')
            && let Some(previous) = tickets.last()
            && let Some((tracker, _)) = previous.id.split_once(" #")
        {
            let number = &found[3];
            Some(Ticket {
                id: format!("{tracker} #{number}"),
                url: config.ticket_url(tracker, number),
            })
        } else {
            ticket(&found, config)
        };
        let Some(ticket) = next else {
            break;
        };
        // `Revert #7` names a ticket, but its first word belongs to the summary.
        if ticket.id.starts_with('#') && !start.starts_with('#') {
            break;
        }
        tickets.push(ticket);
        rest = after.trim_start_matches([']', ')', ' ', ':', ';', ',', '.', '–', '—']);
        rest = rest.strip_prefix('-').unwrap_or(rest).trim_start();
    }
    (tickets, rest)
}

/// Converts a match of `TICKET` into a ticket, unless the match is probably something else.
fn ticket(found: &regex::Captures, config: &Settings) -> Option<Ticket> {
    let number = &found[3];
    let has_hash_sign = found.get(2).is_none_or(|separator| separator.as_str().contains('#'));
    if let Some(written) = found.get(1).map(|tracker| tracker.as_str()) {
        let tracker = written.to_ascii_uppercase();
        let url = config.ticket_url(&tracker, number);
        let is_likely = written == tracker && &found[2] != " - " && !STANDARDS.contains(&written);
        if url.is_some() || is_likely {
            let id = format!("{tracker}{}{number}", if has_hash_sign { " #" } else { "-" });
            return Some(Ticket { id, url });
        }
    }
    // The only other form of a ticket is `#7`, alone or after an ordinary word.
    if !has_hash_sign {
        return None;
    }
    let url = config.ticket_url("#", number)?;
    Some(Ticket { id: format!("#{number}"), url: Some(url) })
}

/// Returns the links to reviews.
fn reviews(body: &[String]) -> Vec<String> {
    let links = body.iter().flat_map(|line| URL.find_iter(line).map(move |url| (line, url)));
    let reviews = links.filter_map(|(line, found)| {
        let url = url::Url::parse(found.as_str().trim_end_matches(['.', ',', ';', ':'])).ok()?;
        let mentions_review = line[..found.end()].to_ascii_lowercase().contains("review");
        let is_publishable = url.as_str().len() <= MAX_URL && !url.authority().contains('@');
        let is_review = mentions_review || REVIEW_PATH.is_match(url.as_str());
        (is_publishable && is_review).then(|| url.into())
    });
    distinct(reviews, MAX_REVIEWS)
}

/// Returns the first `limit` distinct items.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>, limit: usize) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
        if kept.len() == limit {
            break;
        }
    }
    kept
}

/// A ticket that a commit mentions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub id: String,
    /// The ticket's link, if the config has a URL for its tracker.
    pub url: Option<String>,
}
