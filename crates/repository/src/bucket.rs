//! Sends requests for the objects under one prefix of an S3 bucket, with retries.
//!
//! The client uses only the credentials from the config, and contacts no address other than the
//! endpoint.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind, describe};
use debwright_base::stop::{POLL, Stop};
use debwright_base::{http, text};
use debwright_model::config::s3::S3;
use itertools::Itertools;
use reqwest::StatusCode;
use reqwest::blocking::{Body, Client, RequestBuilder, Response};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};

/// The delays between the attempts of one request.
const RETRY_DELAYS: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
/// How long a signed URL stays valid.
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(3600);
const TIMEOUT: Duration = Duration::from_secs(30);
/// The minimum upload speed, in bytes per second. A slower upload times out.
const MIN_UPLOAD_SPEED: u64 = 50_000;
/// The size limit for an XML response.
const MAX_RESPONSE_SIZE: u64 = 8 << 20;

pub(crate) type Headers = Vec<(&'static str, String)>;
/// The size of a request body, and a function that opens the body for each attempt.
pub(crate) type Payload<'a> = (u64, &'a dyn Fn() -> Result<Body>);

/// A client for the objects under one prefix of a bucket.
#[derive(Clone)]
pub struct Bucket {
    client: Client,
    pub bucket: rusty_s3::Bucket,
    pub credentials: Credentials,
    /// The key prefix, which is either empty or ends in a slash.
    prefix: String,
    pub stop: Stop,
}

/// The error for a conditional write whose condition is not met.
#[derive(Debug, thiserror::Error)]
#[error("someone else has written the file in the meantime")]
pub(crate) struct Changed;

#[derive(Debug, thiserror::Error)]
#[error("the file is not in the bucket")]
pub(crate) struct NoSuchKey;

/// The error for a request with a header that the endpoint does not support.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NotImplemented(String);

/// An entry of a bucket listing.
pub struct Object {
    pub path: String,
    pub size: Option<u64>,
}

/// What [`Bucket::list`] returns.
#[derive(Clone, Copy, PartialEq)]
pub enum ListMode {
    /// All files under the directory, at any depth.
    Files,
    /// Only the immediate subdirectories.
    Directories,
}

/// Reads the secrets that the `[apt.s3]` table refers to.
pub(crate) fn credentials(table: &S3) -> Result<Credentials> {
    let key = table.access_key.resolve().context("cannot read apt.s3.access_key")?;
    let secret = table.secret_key.resolve().context("cannot read apt.s3.secret_key")?;
    let Some(token) = &table.session_token else {
        return Ok(Credentials::new(key.expose(), secret.expose()));
    };
    let token = token.resolve().context("cannot read apt.s3.session_token")?;
    Ok(Credentials::new_with_token(key.expose(), secret.expose(), token.expose()))
}

impl Bucket {
    pub fn new(table: &S3, stop: &Stop) -> Result<Self> {
        let (name, prefix) = table.url.bucket_and_prefix();
        let region = table.region.to_string();
        let aws = format!("https://s3.{region}.amazonaws.com");
        let endpoint = table.endpoint.as_ref().map_or(aws, |url| url.without_login()) + "/";
        // AWS's TLS certificate does not cover a host name whose bucket name contains a dot.
        let use_virtual_host = table.endpoint.is_none() && !name.contains('.');
        let style = if use_virtual_host { UrlStyle::VirtualHost } else { UrlStyle::Path };
        Ok(Self {
            client: http::client().timeout(TIMEOUT).build()?,
            bucket: rusty_s3::Bucket::new(endpoint.parse()?, style, name.to_owned(), region)?,
            credentials: credentials(table)?,
            prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
            stop: stop.clone(),
        })
    }

    /// Returns a client for a subdirectory. `directory` must be empty or end in a slash.
    pub fn within(&self, directory: &str) -> Self {
        Self { prefix: self.key(directory), ..self.clone() }
    }

    /// Returns the object key for a path under the prefix.
    pub fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    /// Returns the `s3://` URL of a path, for use in messages.
    pub fn address(&self, path: &str) -> String {
        format!("s3://{}/{}", self.bucket.name(), self.key(path))
    }

    /// Returns a text that identifies the bucket and the prefix. It distinguishes buckets of the
    /// same name at different providers.
    pub fn identity(&self) -> String {
        format!("{}{}", self.bucket.base_url(), self.prefix)
    }

    /// Sends a GET request. Returns `None` if the object does not exist.
    pub fn get(&self, path: &str) -> Result<Option<Response>> {
        let key = self.key(path);
        none_if_missing(self.send(self.bucket.get_object(Some(&self.credentials), &key), &[], None))
    }

    /// Sends a HEAD request. Returns `None` if the object does not exist.
    pub fn head(&self, path: &str) -> Result<Option<Response>> {
        let key = self.key(path);
        none_if_missing(self.send(
            self.bucket.head_object(Some(&self.credentials), &key),
            &[],
            None,
        ))
    }

    /// Deletes an object. A missing object is not an error.
    pub fn delete(&self, path: &str) -> Result<()> {
        let key = self.key(path);
        none_if_missing(self.send(
            self.bucket.delete_object(Some(&self.credentials), &key),
            &[],
            None,
        ))
        .map(drop)
    }

    /// Lists a directory. The returned paths are relative to the prefix.
    pub fn list(&self, directory: &str, mode: ListMode) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
            action.with_prefix(self.key(directory));
            if mode == ListMode::Directories {
                action.with_delimiter("/");
            }
            if let Some(token) = token {
                action.with_continuation_token(token);
            }
            let page = ListObjectsV2::parse_response(&xml(self.send(action, &[], None)?)?);
            let page = page.context("the endpoint's response is not a valid S3 listing")?;

            let mut entries = page
                .common_prefixes
                .into_iter()
                .map(|directory| (directory.prefix, None))
                .collect_vec();
            if mode == ListMode::Files {
                entries.extend(page.contents.into_iter().map(|file| (file.key, file.size)));
            }
            for (key, size) in entries {
                if let Some(path) = key.strip_prefix(&self.prefix) {
                    objects.push(Object { path: path.to_owned(), size });
                }
            }

            token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// Signs and sends a request, and retries it after a transient failure. If every attempt fails,
    /// the error is still transient.
    pub fn send<'a>(
        &self,
        action: impl S3Action<'a>,
        headers: &[(&'static str, String)],
        payload: Option<Payload>,
    ) -> Result<Response> {
        self.send_and_read(action, headers, payload, Ok)
    }

    /// Sends a request like [`Self::send`], and also retries after a transient failure of `read`.
    pub(crate) fn send_and_read<'a, A: S3Action<'a>, T>(
        &self,
        mut action: A,
        headers: &[(&'static str, String)],
        payload: Option<Payload>,
        read: impl Fn(Response) -> Result<T>,
    ) -> Result<T> {
        for (name, value) in headers {
            action.headers_mut().insert(*name, value.clone());
        }
        let url = action.sign(SIGNATURE_LIFETIME);
        self.with_retries(|| {
            let mut request = self.client.request(A::METHOD.to_str().parse()?, url.clone());
            for (name, value) in headers {
                request = request.header(*name, value);
            }
            if let Some((size, open)) = payload {
                request = request
                    .body(open()?)
                    .timeout(TIMEOUT + Duration::from_secs(size / MIN_UPLOAD_SPEED));
            }
            read(self.send_once(request)?)
        })
    }

    /// Repeats the attempt after a transient failure.
    fn with_retries<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for delay in RETRY_DELAYS {
            match attempt() {
                Err(error) if error.is_transient() => self.stop.sleep(delay)?,
                result => return result,
            }
        }
        attempt()
    }

    fn send_once(&self, request: RequestBuilder) -> Result<Response> {
        self.stop.check()?;
        // The request runs on its own thread, so that a stop need not wait for a server that hangs.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || drop(sender.send(request.send())));
        let result = loop {
            match receiver.recv_timeout(POLL) {
                Err(mpsc::RecvTimeoutError::Timeout) => self.stop.check()?,
                other => break other?,
            }
        };

        // The URL contains the signature, so it must not appear in the message.
        let response = result.map_err(|error| {
            let endpoint = self.bucket.base_url().origin().ascii_serialization();
            Diagnostic::transient(format!("{endpoint}: {}", describe(&error.without_url().into())))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(response_error(status, &text(response).unwrap_or_default()))
    }
}

/// Reads the body of a response as text.
pub(crate) fn text(response: Response) -> Result<String> {
    let mut text = String::new();
    match response.take(MAX_RESPONSE_SIZE).read_to_string(&mut text) {
        Ok(_) => Ok(text),
        Err(error) => bail!(Diagnostic::transient(format!("the response was cut off: {error}"))),
    }
}

/// Reads an XML response, and replaces its namespace with Amazon's. Google Cloud Storage responds
/// in its own namespace, which the parser does not accept.
pub(crate) fn xml(response: Response) -> Result<String> {
    let amazon = "\"http://s3.amazonaws.com/doc/2006-03-01/\"";
    let text = text(response)?;
    let document = roxmltree::Document::parse(&text).ok();
    let namespace =
        document.as_ref().and_then(|document| document.root_element().tag_name().namespace());
    Ok(match namespace {
        Some(uri) => {
            text.replacen(&format!("\"{uri}\""), amazon, 1).replacen(&format!("'{uri}'"), amazon, 1)
        }
        None => text.clone(),
    })
}

pub(crate) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn none_if_missing(result: Result<Response>) -> Result<Option<Response>> {
    match result {
        Err(error) if error.is::<NoSuchKey>() => Ok(None),
        result => result.map(Some),
    }
}

/// Converts an error response into an error of the matching type or kind.
pub(crate) fn response_error(status: StatusCode, body: &str) -> anyhow::Error {
    let document = roxmltree::Document::parse(body).ok();
    let field = |name| {
        let node = document.as_ref()?.descendants().find(|node| node.has_tag_name(name))?;
        Some(text::line(node.text()?, 300))
    };
    let code = field("Code").unwrap_or_default();
    let mut message = format!("the endpoint answered {status}");
    if let Some(detail) = field("Message") {
        message += &format!(" ({code}: {})", detail.trim_end_matches('.'));
    }
    let mut diagnostic = Diagnostic::new(message);
    if let Some(hint) = hint_for(&code) {
        diagnostic = diagnostic.hint(hint);
    }

    // Status 409 reports two concurrent conditional writes.
    let is_transient = matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..)
        || ["RequestTimeout", "InternalError", "SlowDown", "BadDigest"].contains(&code.as_str());
    match status.as_u16() {
        404 if ["", "NoSuchKey", "NoSuchUpload"].contains(&code.as_str()) => NoSuchKey.into(),
        412 => Changed.into(),
        _ if code == "PreconditionFailed" => Changed.into(),
        501 => NotImplemented(diagnostic.to_text()).into(),
        _ if is_transient => Diagnostic { kind: ErrorKind::Transient, ..diagnostic }.into(),
        _ => diagnostic.into(),
    }
}

/// Returns the advice for an S3 error code.
fn hint_for(code: &str) -> Option<&'static str> {
    Some(match code {
        "NoSuchBucket" => "create the bucket, or correct apt.s3.url",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" => "check apt.s3.access_key and secret_key",
        "ExpiredToken" | "InvalidToken" => "renew apt.s3.session_token and its keys",
        "AccessDenied" => {
            "allow the access key to list the bucket, and to get, put and delete objects under the \
             prefix"
        }
        "PermanentRedirect" | "AuthorizationQueryParametersError" => {
            "check apt.s3.region and endpoint"
        }
        _ => return None,
    })
}
