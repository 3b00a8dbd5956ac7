//! One mail through an SMTP server, and what the answer means.

use anyhow::{Context, Result};
use debwright_model::config::notify::{Email, Tls};
use lettre::address::{Address, Envelope};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::{self, client};
use lettre::{SmtpTransport, Transport};

use super::attempt::{Retry, Sent, Undelivered};
use super::event::{Event, read_stored};
use super::message::{Line, Message};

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

/// `only` is the one recipient who is still owed the mail, if the others have been dealt with.
pub fn send(
    email: &Email,
    only: Option<&Address>,
    id: &str,
    stored: &str,
) -> Result<Sent, Undelivered> {
    let mail = compose(email, id, &read_stored(stored)?)?;
    let transport = transport(email)?;
    let recipients = only.map_or(mail.envelope().to(), std::slice::from_ref);
    let envelope = |to: &[Address]| {
        Envelope::new(mail.envelope().from().cloned(), to.to_vec())
            .context("cannot address the mail")
    };
    let Err(error) = transport.send_raw(&envelope(recipients)?, &mail.formatted()) else {
        return Ok(Sent::default());
    };
    // A server that does not let us in has judged no mail, and the operator can mend that.
    if error.status().is_none() || is_refused_login(&error) || transport.test_connection().is_err()
    {
        return Err(Undelivered { retry: Retry::Later, ..undelivered(&error, None) });
    }
    if recipients.len() == 1 {
        return Err(undelivered(&error, only));
    }
    // One recipient makes the whole mail fail, which must not keep it from the others.
    let mut sent = Sent::default();
    for recipient in recipients {
        let alone = envelope(std::slice::from_ref(recipient))?;
        if let Err(error) = transport.send_raw(&alone, &mail.formatted()) {
            sent.missed.push((recipient.clone(), undelivered(&error, Some(recipient))));
        }
    }
    // Where all have fared alike, the mail stays one delivery.
    let alike = |retry| {
        sent.missed.iter().filter(|(_, why)| why.retry == retry).count() == recipients.len()
    };
    if alike(Retry::Later) || alike(Retry::Never) {
        return Err(sent.missed.remove(0).1);
    }
    Ok(sent)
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

/// 53x by the standard. Microsoft 365 says `550 5.7.30` where it takes passwords no longer.
fn is_refused_login(error: &smtp::Error) -> bool {
    error.status().is_some_and(|code| u16::from(code) / 10 == 53)
        || error.to_string().split_whitespace().any(|word| word == "5.7.30")
}

fn undelivered(error: &smtp::Error, whom: Option<&Address>) -> Undelivered {
    let is_final = error.is_permanent() && !is_refused_login(error);
    let retry = if is_final { Retry::Never } else { Retry::Later };
    let whom = whom.map(|address| format!(" for {address}")).unwrap_or_default();
    let what = if is_refused_login(error) {
        "refused the login".to_owned()
    } else {
        format!("did not take the mail{whom}")
    };
    Undelivered::new(retry, &format!("the mail server {what}: {error}"))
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
