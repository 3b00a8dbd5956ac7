//! Renders messages for Slack, Discord and Teams.
//!
//! Each message stays within the service's size limit. Text from commits and logs is escaped, so
//! that it cannot format the message or mention anyone.

use std::iter;

use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use super::event::Event;
use super::message::{Line, Message};

/// Slack splits a longer text into several messages.
const SLACK_CHARACTERS: usize = 4000;
const DISCORD_CHARACTERS: usize = 2000;
/// Teams accepts about 28 KB. A message of this size stays below that in UTF-16 too.
const TEAMS_BYTES: usize = 13_000;
/// No chat message shows more items of a list than this.
const MAX_ITEMS: usize = 40;
/// An invisible character that breaks up a sequence that a service would interpret.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// Returns the JSON body for a Slack webhook.
pub(crate) fn slack(event: &Event) -> String {
    let text =
        render_within(event, SLACK_CHARACTERS, |message| SLACK.render(message), utf16_length);
    json!({ "text": text, "unfurl_links": false, "unfurl_media": false }).to_string()
}

/// Returns the JSON body for a Discord webhook.
pub(crate) fn discord(event: &Event) -> String {
    const NO_PREVIEWS: u32 = 1 << 2;
    let text =
        render_within(event, DISCORD_CHARACTERS, |message| DISCORD.render(message), utf16_length);
    json!({ "content": text, "allowed_mentions": { "parse": [] }, "flags": NO_PREVIEWS })
        .to_string()
}

/// Returns the JSON body for a Teams webhook.
pub(crate) fn teams(event: &Event) -> String {
    render_within(event, TEAMS_BYTES, card, str::len)
}

/// Returns the most detailed rendering that fits the limit. Cutting the rendered text instead could
/// end it inside an escape sequence or a code block.
fn render_within(
    event: &Event,
    limit: usize,
    render: impl Fn(&Message) -> String,
    length: impl Fn(&str) -> usize,
) -> String {
    let with_budget = |budget| render(&Message::of(event, budget));
    let mut fullest_first = (1..=MAX_ITEMS).rev().map(with_budget);
    fullest_first.find(|text| length(text) <= limit).unwrap_or_else(|| with_budget(0))
}

fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// One service's flavour of Markdown.
struct Markup {
    bold: &'static str,
    /// Escapes ordinary text.
    text: fn(&str) -> String,
    /// Escapes the contents of a code block.
    code: fn(&str) -> String,
    link: fn(label: &str, url: &str) -> String,
}

const SLACK: Markup = Markup {
    bold: "*",
    text: |text| slack_entities(&slack_unformatted(text)),
    code: slack_entities,
    link: |label, url| format!("<{}|{label}>", slack_entities(url)),
};

const DISCORD: Markup = Markup {
    bold: "**",
    text: discord_escaped,
    code: str::to_owned,
    link: |label, url| format!("[{label}](<{url}>)"),
};

impl Markup {
    fn render(&self, message: &Message) -> String {
        let text = |text: &str| (self.text)(&without_mentions(text));
        let bold = |plain: &str| format!("{0}{1}{0}", self.bold, text(plain));
        let link = |label: &str, url: &str| (self.link)(&text(label), &link_target(url));
        let lines = message.lines.iter().map(|line| match line {
            Line::Text(plain) => text(plain),
            Line::Heading { text, url: None } => bold(text),
            Line::Heading { text, url: Some(url) } => link(text, url),
            Line::Item { text: plain, review: None } => format!("• {}", text(plain)),
            Line::Item { text: plain, review: Some(url) } => {
                format!("• {} ({})", text(plain), link("review", url))
            }
            Line::Log(lines) => {
                let log = without_mentions(&lines.join("\n")).replace('`', "'");
                format!("```\n{}\n```", (self.code)(&log))
            }
        });
        iter::once(bold(&message.title)).chain(lines).join("\n")
    }
}

/// Defuses mentions. Services that use Slack's format, such as Mattermost, act on a plain
/// `@channel`.
fn without_mentions(text: &str) -> String {
    text.replace('@', &format!("@{ZERO_WIDTH_SPACE}"))
}

/// Percent-encodes the characters of a URL that would end a link early.
fn link_target(url: &str) -> String {
    const MARKUP: &AsciiSet =
        &CONTROLS.add(b' ').add(b'<').add(b'>').add(b'|').add(b'(').add(b')').add(b'`').add(b'@');
    utf8_percent_encode(url, MARKUP).to_string()
}

fn slack_entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Defuses Slack's emphasis marks. Slack has no escape for them, so a mark that would open a span
/// is replaced by a similar character. Names such as `hsa_init` and `1.0~rc1` stay as they are.
fn slack_unformatted(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let is_word_boundary = |index: usize| chars.get(index).is_none_or(|c| !c.is_alphanumeric());
    let opens_span = |index: usize| {
        is_word_boundary(index.wrapping_sub(1))
            && (index + 2..chars.len())
                .any(|end| chars[end] == chars[index] && is_word_boundary(end + 1))
    };
    let harmless = chars.iter().enumerate().map(|(index, &c)| match c {
        '`' => '\'',
        '*' if opens_span(index) => '∗',
        '_' if opens_span(index) => 'ˍ',
        '~' if opens_span(index) => '∼',
        c => c,
    });
    harmless.collect::<String>().replace("](", &format!("]{ZERO_WIDTH_SPACE}("))
}

fn discord_escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if r"\*_~`|[]<>".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Renders an Adaptive Card. It uses text runs, because text blocks would be read as Markdown.
fn card(message: &Message) -> String {
    let run = |text: &str, style: Value| {
        // Runs still expand `{{DATE(…)}}`, and `<at>` is a mention.
        let text = without_mentions(text).replace('<', &format!("<{ZERO_WIDTH_SPACE}"));
        let mut run = style;
        run["type"] = "TextRun".into();
        run["text"] = text.replace('{', &format!("{{{ZERO_WIDTH_SPACE}")).into();
        run
    };
    let link = |text: &str, url: &str| {
        let action = json!({ "type": "Action.OpenUrl", "url": url });
        run(text, json!({ "color": "Accent", "selectAction": action }))
    };
    let block = |spacing: &str, runs: Vec<Value>| {
        json!({
            "type": "RichTextBlock",
            "spacing": spacing,
            "inlines": runs,
        })
    };

    let title = run(&message.title, json!({ "weight": "Bolder", "size": "Medium" }));
    let mut body = vec![block("None", vec![title])];
    for line in &message.lines {
        match line {
            Line::Text(text) => body.push(block("Small", vec![run(text, json!({}))])),
            Line::Heading { text, url } => {
                let heading = match url {
                    Some(url) => link(text, url),
                    None => run(text, json!({ "weight": "Bolder" })),
                };
                body.push(block("Default", vec![heading]));
            }
            Line::Item { text, review } => {
                let mut runs = vec![run(&format!("• {text} "), json!({}))];
                if let Some(url) = review {
                    runs.push(link("review", url));
                }
                body.push(block("None", runs));
            }
            Line::Log(lines) => {
                for line in lines.iter().filter(|line| !line.is_empty()) {
                    body.push(block("None", vec![run(line, json!({ "fontType": "Monospace" }))]));
                }
            }
        }
    }

    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": { "width": "Full" },
        "body": body,
    });
    let attachment =
        json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
    json!({ "type": "message", "attachments": [attachment] }).to_string()
}
