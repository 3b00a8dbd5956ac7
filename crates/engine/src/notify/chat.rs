//! Messages for Slack, Discord and Teams: within each one's limits, and with text that stays text.

use serde_json::{Value, json};

use super::event::Event;
use super::message::{Line, Message};

/// Slack splits a longer text into several messages.
const SLACK_CHARACTERS: usize = 4000;
const DISCORD_CHARACTERS: usize = 2000;
/// Teams takes about 28 KB, which this stays under in UTF-16 too.
const TEAMS_BYTES: usize = 13_000;
/// No chat message shows more items of a list than this.
const MAX_ROOM: usize = 40;
/// Shows as nothing, and breaks up what a service would act on.
const BREAK: char = '\u{200b}';

pub fn slack(event: &Event) -> String {
    let text = fit(event, SLACK_CHARACTERS, |message| SLACK.render(message), utf16_length);
    json!({ "text": text, "unfurl_links": false, "unfurl_media": false }).to_string()
}

pub fn discord(event: &Event) -> String {
    const NO_PREVIEWS: u32 = 1 << 2;
    let text = fit(event, DISCORD_CHARACTERS, |message| DISCORD.render(message), utf16_length);
    json!({ "content": text, "allowed_mentions": { "parse": [] }, "flags": NO_PREVIEWS })
        .to_string()
}

pub fn teams(event: &Event) -> String {
    fit(event, TEAMS_BYTES, card, str::len)
}

/// The fullest rendering within the limit. Cutting the rendered text instead could end it inside
/// an escape or a code block.
fn fit(
    event: &Event,
    limit: usize,
    render: impl Fn(&Message) -> String,
    length: impl Fn(&str) -> usize,
) -> String {
    let with_room = |room| render(&Message::of(event, room));
    let mut fullest_first = (1..=MAX_ROOM).rev().map(with_room);
    fullest_first.find(|text| length(text) <= limit).unwrap_or_else(|| with_room(0))
}

fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// How one service's flavour of Markdown is written.
struct Markup {
    bold: &'static str,
    text: fn(&str) -> String,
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
        std::iter::once(bold(&message.title)).chain(lines).collect::<Vec<_>>().join("\n")
    }
}

/// Services that speak Slack's format, such as Mattermost, act on a plain `@channel`.
fn without_mentions(text: &str) -> String {
    text.replace('@', &format!("@{BREAK}"))
}

/// A URL without the characters that would end a link early.
fn link_target(url: &str) -> String {
    use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
    const MARKUP: &AsciiSet =
        &CONTROLS.add(b' ').add(b'<').add(b'>').add(b'|').add(b'(').add(b')').add(b'`').add(b'@');
    utf8_percent_encode(url, MARKUP).to_string()
}

fn slack_entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Slack has no escape for its emphasis marks, so one that would open a span gives way to a
/// character that looks like it. Names such as `hsa_init` and `1.0~rc1` stay as they are.
fn slack_unformatted(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let is_edge = |at: usize| chars.get(at).is_none_or(|c| !c.is_alphanumeric());
    let opens = |at: usize| {
        is_edge(at.wrapping_sub(1))
            && (at + 2..chars.len()).any(|end| chars[end] == chars[at] && is_edge(end + 1))
    };
    let harmless = chars.iter().enumerate().map(|(at, &c)| match c {
        '`' => '\'',
        '*' if opens(at) => '∗',
        '_' if opens(at) => 'ˍ',
        '~' if opens(at) => '∼',
        c => c,
    });
    harmless.collect::<String>().replace("](", &format!("]{BREAK}("))
}

fn discord_escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        escaped.extend(r"\*_~`|[]<>".contains(c).then_some('\\'));
        escaped.push(c);
    }
    escaped
}

/// An Adaptive Card of text runs, which unlike text blocks are not read as Markdown.
fn card(message: &Message) -> String {
    let run = |text: &str, style: Value| {
        // Runs still expand `{{DATE(…)}}`, and `<at>` is a mention.
        let text = without_mentions(text).replace('<', &format!("<{BREAK}"));
        let mut run = style;
        run["type"] = "TextRun".into();
        run["text"] = text.replace('{', &format!("{{{BREAK}")).into();
        run
    };
    let link = |text: &str, url: &str| {
        let action = json!({ "type": "Action.OpenUrl", "url": url });
        run(text, json!({ "color": "Accent", "selectAction": action }))
    };
    let block = |spacing: &str, runs: Vec<Value>| json!({ "type": "RichTextBlock", "spacing": spacing, "inlines": runs });
    let title = run(&message.title, json!({ "weight": "Bolder", "size": "Medium" }));
    let mut body = vec![block("None", vec![title])];
    for line in &message.lines {
        match line {
            Line::Text(text) => body.push(block("Small", vec![run(text, json!({}))])),
            Line::Heading { text, url } => {
                let bold = || run(text, json!({ "weight": "Bolder" }));
                let heading = url.as_ref().map_or_else(bold, |url| link(text, url));
                body.push(block("Default", vec![heading]));
            }
            Line::Item { text, review } => {
                let mut runs = vec![run(&format!("• {text} "), json!({}))];
                runs.extend(review.as_ref().map(|url| link("review", url)));
                body.push(block("None", runs));
            }
            Line::Log(lines) => body.extend(
                lines
                    .iter()
                    .filter(|line| !line.is_empty())
                    .map(|line| block("None", vec![run(line, json!({ "fontType": "Monospace" }))])),
            ),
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
