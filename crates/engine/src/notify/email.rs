//! Sends a mail through an SMTP server, and interprets the server's response.

use anyhow::{Context, Result, anyhow};
use debwright_base::error::ResultExt;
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
const MAX_ITEMS: usize = 300;

/// Reads the user name and the password, if the config has both.
pub(crate) fn credentials(email: &Email) -> Result<Option<Credentials>> {
    let (Some(username), Some(password)) = (&email.username, &email.password) else {
        return Ok(None);
    };
    Ok(Some(Credentials::new(
        username.read()?.expose().into(),
        password.resolve()?.expose().into(),
    )))
}

/// Sends the stored event as a mail. If `sole_recipient` is set, the other recipients have already
/// been dealt with and do not get the mail again.
pub(crate) fn send(
    email: &Email,
    sole_recipient: Option<&Address>,
    id: &str,
    stored: &str,
) -> Result<Sent, Undelivered> {
    let mail = compose(email, id, &read_stored(stored)?)?;
    let transport = transport(email)?;
    let recipients = sole_recipient.map_or(mail.envelope().to(), std::slice::from_ref);
    let envelope = |to: &[Address]| {
        Envelope::new(mail.envelope().from().cloned(), to.to_vec())
            .context("cannot address the mail")
    };

    let Err(error) = transport.send_raw(&envelope(recipients)?, &mail.formatted()) else {
        return Ok(Sent::default());
    };

    // A server that refuses the connection or the login has not judged the mail itself, and the
    // operator can fix the cause.
    if error.status().is_none() || is_refused_login(&error) || transport.test_connection().is_err()
    {
        return Err(Undelivered { retry: Retry::Later, ..undelivered(&error, None) });
    }
    if recipients.len() == 1 {
        return Err(undelivered(&error, sole_recipient));
    }

    // One bad recipient fails the whole mail, so each recipient gets a separate attempt.
    let mut sent = Sent::default();
    for recipient in recipients {
        let single = envelope(std::slice::from_ref(recipient))?;
        if let Err(error) = transport.send_raw(&single, &mail.formatted()) {
            sent.rejected.push((recipient.clone(), undelivered(&error, Some(recipient))));
        }
    }

    // If it has failed in the same way for every recipient, the mail remains a single delivery.
    let all_failed_with = |retry| {
        let count = sent.rejected.iter().filter(|(_, failure)| failure.retry == retry).count();
        count == recipients.len()
    };
    if all_failed_with(Retry::Later) || all_failed_with(Retry::Never) {
        return Err(sent.rejected.remove(0).1);
    }
    Ok(sent)
}

fn transport(email: &Email) -> Result<SmtpTransport> {
    let (port, tls) = email.transport();
    let parameters = || {
        client::TlsParameters::new(email.host.to_string())
            .map_err(|error| anyhow!("{error}"))
            .hint("install ca-certificates")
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

/// Whether the server has refused the login. The standard codes are 53x. Microsoft 365 responds
/// with `550 5.7.30` where it no longer accepts passwords.
fn is_refused_login(error: &smtp::Error) -> bool {
    error.status().is_some_and(|code| u16::from(code) / 10 == 53)
        || error.to_string().split_whitespace().any(|word| word == "5.7.30")
}

/// Describes an SMTP error, and decides whether a retry can help.
fn undelivered(error: &smtp::Error, recipient: Option<&Address>) -> Undelivered {
    if is_refused_login(error) {
        let reason = format!("the mail server refused the login: {error}");
        return Undelivered::new(Retry::Later, &reason);
    }
    let retry = if error.is_permanent() { Retry::Never } else { Retry::Later };
    let for_recipient = recipient.map(|address| format!(" for {address}")).unwrap_or_default();
    let reason = format!("the mail server did not accept the mail{for_recipient}: {error}");
    Undelivered::new(retry, &reason)
}

/// Builds the mail. No header contains text from a commit or a log.
fn compose(email: &Email, id: &str, event: &Event) -> Result<lettre::Message> {
    let message = Message::of(event, MAX_ITEMS);
    let auto_submitted = HeaderName::new_from_ascii_str("Auto-Submitted");
    let mut builder = lettre::Message::builder()
        .from(email.from.0.clone())
        .subject(&message.title)
        .date(event.timestamp.try_into()?)
        .message_id(Some(format!("<{id}@{}>", email.from.0.email.domain())))
        .raw_header(HeaderValue::new(auto_submitted, "auto-generated".to_owned()))
        .header(ContentType::TEXT_PLAIN);
    for recipient in &email.to {
        builder = builder.to(recipient.0.clone());
    }
    builder.body(plain_text(&message)).context("cannot compose the mail")
}

fn plain_text(message: &Message) -> String {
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
