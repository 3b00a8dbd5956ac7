//! Reads one commit message: its summary, tickets, review links and, from Perforce, its files.

use std::sync::LazyLock;

use debwright_base::text;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::settings::Settings;

const MAX_SUMMARY: usize = 300;
const MAX_TICKETS: usize = 8;
const MAX_SEARCHABLE: usize = 200;
const MAX_REVIEWS: usize = 3;
const MAX_URL: usize = 300;

/// Names that look like `ABC-123` and are no tickets.
const STANDARDS: &[&str] =
    &["AES", "CRC", "GCC", "GPL", "IEEE", "ISO", "LGPL", "LLVM", "RFC", "RSA", "SHA", "UTF", "X86"];

macro_rules! pattern {
    ($(#[$doc:meta])* $name:ident = $text:literal) => {
        $(#[$doc])*
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("a valid pattern"));
    };
}

pattern!(
    /// `ABC-1`, `ABC #1`, `#1` or `CVE-2024-1`.
    TICKET = r"(?-u)(?:\b([A-Za-z][A-Za-z0-9]{1,15})(-| - | ?# ?)|\B#)([0-9]{1,12}(?:-[0-9]{4,12})?)\b"
);
pattern!(
    /// Keys such as `Change-Id` and `Signed-off-by`, and the few without a hyphen.
    TRAILER = r"(?i-u)^(?:[a-z]+(?:-[a-z]+)*-(?:by|id|on|to)|debwright-[a-z-]+|bug|cc|closes|fixes|link|refs|ticket): "
);
pattern!(
    /// What a tool adds when it copies a commit.
    COPIED = r"^(?:\[[^ ]+ commit: [0-9a-f]{7,64}\]|\(cherry picked from commit [0-9a-f]{7,64}\))$"
);
pattern!(URL = r#"https?://[^ <>"'`|\\()\[\]]+"#);
pattern!(
    /// A line that only gives a link, with or without a label.
    LINK_LINE = r"^(?:[A-Za-z -]{1,24}[:=] ?)?https?://[^ ]+$"
);
pattern!(
    /// Review Board, Gerrit, GitHub, GitLab and Gitea.
    REVIEW_PATH = r"/(?:r|c|\+|pulls?|merge_requests)/[0-9]+"
);

pattern!(
    /// Anything that someone may search for as a ticket, also inside a branch name or a link.
    SEARCHABLE = r"(?-u)(?:\b|_)([A-Za-z][A-Za-z0-9]{1,15}-[0-9]{1,12}(?:-[0-9]{4,12})?)"
);

/// The tickets that a message names anywhere. Release notes list only those that are certain.
pub struct Mentions {
    /// Those that are very likely tickets.
    likely: Vec<Ticket>,
    /// In upper case. It includes the likely ones.
    pub searchable: Vec<String>,
}

impl Mentions {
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

    /// The tickets to show for a change whose notes list `known`.
    pub fn after(&self, known: &[Ticket]) -> Vec<Ticket> {
        let more =
            self.likely.iter().filter(|ticket| known.iter().all(|other| other.id != ticket.id));
        known.iter().chain(more).take(MAX_TICKETS).cloned().collect()
    }
}

/// Takes what follows a possible ticket. `ROCM-6.2` and `PAL-2-based` are names.
fn is_part_of_a_name(after: &str) -> bool {
    let more = after.strip_prefix(['.', '-']);
    more.is_some_and(|more| {
        more.starts_with(|c: char| c.is_ascii_digit() || c.is_ascii_lowercase())
    })
}

pub struct Message {
    pub summary: String,
    pub tickets: Vec<Ticket>,
    pub reviews: Vec<String>,
    /// The files that a Perforce import lists.
    pub files: Vec<String>,
    pub change_id: Option<String>,
    /// Whether a line says that this is a copy of another commit.
    pub copied: bool,
    /// The whole message but for such lines and empty ones.
    pub text: String,
}

impl Message {
    pub fn parse(bytes: &[u8], config: &Settings) -> Self {
        let decoded = text::decode(bytes).replace("\r\n", "\n");
        let all = decoded.split(['\n', '\r']).map(|line| text::line(line, 2000));
        let (copies, lines): (Vec<_>, Vec<_>) = all.partition(|line| COPIED.is_match(line));
        let lines = &lines[lines.iter().take_while(|line| line.is_empty()).count()..];

        let perforce = lines.first().is_some_and(|line| line.starts_with("P4 to Git Change "));
        let (body, files) = match lines.iter().position(|line| line == "Affected files ...") {
            Some(at) if perforce => (&lines[1..at], &lines[at..]),
            _ => (&lines[usize::from(perforce)..], &[][..]),
        };
        let written: Vec<_> = lines.iter().map(String::as_str).filter(|l| !l.is_empty()).collect();
        Self {
            summary: summary(body, perforce, config),
            tickets: tickets(body, config),
            reviews: reviews(body),
            files: files.iter().filter_map(|line| depot_path(line)).collect(),
            change_id: (lines.iter().rev())
                .find_map(|line| Some(line.strip_prefix("Change-Id: ")?.to_owned())),
            copied: !copies.is_empty(),
            text: written.join("\n"),
        }
    }
}

/// The path in `... //depot/a.cpp#12 edit`.
fn depot_path(line: &str) -> Option<String> {
    Some(line.strip_prefix("... ")?.rsplit_once('#')?.0.to_owned())
}

/// The first thing that the message says beside tickets, links and trailers, unwrapped.
fn summary(body: &[String], perforce: bool, config: &Settings) -> String {
    let bullet = |line: &str| line.starts_with("- ") || line.starts_with("* ");
    let aside = |line: &str| TRAILER.is_match(line) || LINK_LINE.is_match(line);
    let first = body.iter().enumerate().find_map(|(index, line)| {
        let (_, rest) = leading_tickets(line, config);
        let rest = if bullet(rest) { &rest[2..] } else { rest };
        // A subject such as `bug: wrong pitch` only looks like a trailer.
        let subject = index == 0 && !line.split(':').next().is_some_and(|key| key.contains('-'));
        (!rest.is_empty() && (subject || !aside(line))).then_some((index, rest))
    });
    let Some((index, start)) = first else {
        return "(no description)".to_owned();
    };
    let mut summary = start.to_owned();
    for line in &body[index + 1..] {
        // Perforce has no empty line after the subject, so there a capital starts the body.
        let goes_on = line.starts_with(|c: char| !perforce || c.is_lowercase())
            && !(bullet(line) || aside(line) || summary.ends_with('.'))
            && leading_tickets(line, config).0.is_empty();
        if !goes_on || summary.len() > MAX_SUMMARY {
            break;
        }
        summary = format!("{summary} {line}");
    }
    text::cut(&summary, MAX_SUMMARY)
}

/// Tickets that start a line, a trailer's value or a reverted subject, then those of known trackers
/// anywhere.
fn tickets(body: &[String], config: &Settings) -> Vec<Ticket> {
    let (mut leading, mut linked) = (Vec::new(), Vec::new());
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
    let (mut tickets, mut rest) = (Vec::new(), line);
    loop {
        let start = rest.trim_start_matches(['[', '(', ' ', ',', '/', '&']);
        let Some(found) = TICKET.captures(start).filter(|found| found.get_match().start() == 0)
        else {
            break;
        };
        let after = &start[found.get_match().end()..];
        let name = is_part_of_a_name(after);
        // In `EPR #1, #2` both belong to one tracker.
        let tracker = tickets.last().and_then(|last: &Ticket| Some(last.id.split_once(" #")?.0));
        let sibling = tracker.filter(|_| start.starts_with('#')).map(|tracker| Ticket {
            id: format!("{tracker} #{}", &found[3]),
            url: config.ticket_url(tracker, &found[3]),
        });
        let Some(ticket) = sibling.or_else(|| ticket(&found, config)).filter(|_| !name) else {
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

fn ticket(found: &regex::Captures, config: &Settings) -> Option<Ticket> {
    let number = &found[3];
    let hashed = found.get(2).is_none_or(|separator| separator.as_str().contains('#'));
    if let Some(written) = found.get(1).map(|tracker| tracker.as_str()) {
        let tracker = written.to_ascii_uppercase();
        let url = config.ticket_url(&tracker, number);
        let likely = written == tracker && &found[2] != " - " && !STANDARDS.contains(&written);
        if url.is_some() || likely {
            let id = format!("{tracker}{}{number}", if hashed { " #" } else { "-" });
            return Some(Ticket { id, url });
        }
    }
    // What is left is `#7`, alone or after an ordinary word.
    let url = config.ticket_url("#", number).filter(|_| hashed)?;
    Some(Ticket { id: format!("#{number}"), url: Some(url) })
}

fn reviews(body: &[String]) -> Vec<String> {
    let links = body.iter().flat_map(|line| URL.find_iter(line).map(move |url| (line, url)));
    let reviews = links.filter_map(|(line, found)| {
        let url = url::Url::parse(found.as_str().trim_end_matches(['.', ',', ';', ':'])).ok()?;
        let named = line[..found.end()].to_ascii_lowercase().contains("review");
        let fit = url.as_str().len() <= MAX_URL && !url.authority().contains('@');
        (fit && (named || REVIEW_PATH.is_match(url.as_str()))).then(|| url.into())
    });
    distinct(reviews, MAX_REVIEWS)
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub id: String,
    pub url: Option<String>,
}
