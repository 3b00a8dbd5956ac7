//! One mail through an SMTP server, and what the answer means.

use anyhow::{Context, Result};
use lettre::address::Envelope;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::{self, client};
use lettre::{SmtpTransport, Transport};

use super::endpoint::{Retry, Undelivered};
use super::event::Event;
use super::message::{Line, Message};
use crate::config::notify::{Email, Tls};

/// How many items of each list a mail shows.
const ROOM: usize = 300;

pub fn credentials(email: &Email) -> Result<Option<Credentials>> {
    let (Some(username), Some(password)) = (&email.username, &email.password) else {
        return Ok(None);
    };
    Ok(Some(Credentials::new(
        username.read()?.expose().into(),
        password.resolve()?.expose().into(),
    )))
}

pub fn send(email: &Email, id: &str, stored: &str) -> Result<(), Undelivered> {
    let mail = compose(email, id, &super::read_stored(stored)?)?;
    let transport = transport(email)?;
    let Err(error) = transport.send(&mail) else { return Ok(()) };
    if email.to.len() == 1 || !is_final(&error) {
        return Err(undelivered(&error, ""));
    }
    // One unknown recipient makes the whole mail fail, which must not keep it from the others.
    let mut refused = None;
    for recipient in mail.envelope().to() {
        let envelope = Envelope::new(mail.envelope().from().cloned(), vec![recipient.clone()])
            .context("cannot address the mail")?;
        match transport.send_raw(&envelope, &mail.formatted()) {
            Ok(_) => {}
            Err(error) if is_final(&error) => {
                refused = Some(undelivered(&error, &format!(" for {recipient}")));
            }
            Err(error) => return Err(undelivered(&error, "")),
        }
    }
    refused.map_or(Ok(()), Err)
}

fn transport(email: &Email) -> Result<SmtpTransport> {
    let (port, tls) = email.transport();
    let parameters = || {
        client::TlsParameters::new(email.host.to_string())
            .map_err(|error| anyhow::anyhow!("{error}; install ca-certificates"))
    };
    let mut builder = SmtpTransport::builder_dangerous(email.host.as_str())
        .port(port)
        .timeout(Some(email.timeout.0))
        .tls(match tls {
            Tls::Start => client::Tls::Required(parameters()?),
            Tls::Implicit => client::Tls::Wrapper(parameters()?),
            Tls::None => client::Tls::None,
        });
    if let Some(credentials) = credentials(email)? {
        builder = builder.credentials(credentials);
    }
    Ok(builder.build())
}

/// A refused login (53x) is permanent to SMTP, but the operator can mend it.
fn is_final(error: &smtp::Error) -> bool {
    error.is_permanent() && error.status().is_some_and(|code| u16::from(code) / 10 != 53)
}

fn undelivered(error: &smtp::Error, whom: &str) -> Undelivered {
    let retry = if is_final(error) { Retry::Never } else { Retry::Later };
    Undelivered::new(retry, &format!("the mail server did not take the mail{whom}: {error}"))
}

/// No header holds text from a commit or a log.
fn compose(email: &Email, id: &str, event: &Event) -> Result<lettre::Message> {
    let message = Message::of(event, ROOM);
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    let builder = lettre::Message::builder()
        .from(email.from.0.clone())
        .subject(&message.title)
        .date(event.timestamp.try_into()?)
        .message_id(Some(format!("<{id}@{}>", email.from.0.email.domain())))
        .raw_header(HeaderValue::new(automatic, "auto-generated".to_owned()))
        .header(ContentType::TEXT_PLAIN);
    let builder = email.to.iter().fold(builder, |builder, to| builder.to(to.0.clone()));
    builder.body(text(&message)).context("cannot compose the mail")
}

fn text(message: &Message) -> String {
    let lines = message.lines.iter().map(|line| match line {
        Line::Text(text) => format!("{text}\n"),
        Line::Heading { text, url: None } => format!("\n{text}\n"),
        Line::Heading { text, url: Some(url) } => format!("\n{text} <{url}>\n"),
        Line::Item { text, review: None } => format!("  * {text}\n"),
        Line::Item { text, review: Some(url) } => format!("  * {text}\n    <{url}>\n"),
        Line::Log(lines) => lines.iter().map(|line| format!("    {line}\n")).collect(),
    });
    format!("{}\n\n{}", message.title, lines.collect::<String>())
}
