//! Requests to a bucket, under a prefix, with retries. The keys are those of the config, and no
//! other address than the endpoint is ever asked.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use debwright_base::error::{Diagnostic, ErrorExt, describe};
use debwright_base::stop::{POLL, Stop};
use debwright_base::text;
use debwright_model::config::s3::S3;
use reqwest::StatusCode;
use reqwest::blocking::{Body, Client, RequestBuilder, Response};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};

/// The pauses between the tries of one request.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
const VALID: Duration = Duration::from_secs(3600);
const PATIENCE: Duration = Duration::from_secs(30);
/// In bytes a second. An upload that is slower counts as hung.
const SLOWEST: u64 = 50_000;
/// Of an answer that is XML.
const MAX_ANSWER: u64 = 8 << 20;

pub type Headers = Vec<(&'static str, String)>;
/// A body's size, and what opens it for each try.
pub type Payload<'a> = (u64, &'a dyn Fn() -> Result<Body>);

#[derive(Clone)]
pub struct Bucket {
    client: Client,
    pub bucket: rusty_s3::Bucket,
    pub credentials: Credentials,
    /// Empty, or with a final slash.
    prefix: String,
    pub stop: Stop,
}

/// The condition of a write does not hold.
#[derive(Debug, thiserror::Error)]
#[error("someone else has written it meanwhile")]
pub struct Changed;

#[derive(Debug, thiserror::Error)]
#[error("it is not in the bucket")]
pub struct NoSuchKey;

/// The endpoint does not support a header of the request.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotImplemented(String);

/// As a listing has it.
pub struct Object {
    pub path: String,
    pub size: Option<u64>,
}

pub fn credentials(table: &S3) -> Result<Credentials> {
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
        let ((name, prefix), region) = (table.url.bucket_and_prefix(), table.region.to_string());
        let aws = format!("https://s3.{region}.amazonaws.com");
        let endpoint = table.endpoint.as_ref().map_or(aws, |url| url.without_login()) + "/";
        // No certificate covers a bucket's name with a dot.
        let is_host = table.endpoint.is_none() && !name.contains('.');
        let style = if is_host { UrlStyle::VirtualHost } else { UrlStyle::Path };
        Ok(Self {
            client: debwright_base::http::client().timeout(PATIENCE).build()?,
            bucket: rusty_s3::Bucket::new(endpoint.parse()?, style, name.to_owned(), region)?,
            credentials: credentials(table)?,
            prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
            stop: stop.clone(),
        })
    }

    /// `directory` is empty, or has a final slash.
    pub fn within(&self, directory: &str) -> Self {
        Self { prefix: self.key(directory), ..self.clone() }
    }

    pub fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    pub fn address(&self, path: &str) -> String {
        format!("s3://{}/{}", self.bucket.name(), self.key(path))
    }

    /// Tells buckets of one name at different providers apart.
    pub fn identity(&self) -> String {
        format!("{}{}", self.bucket.base_url(), self.prefix)
    }

    pub fn get(&self, path: &str) -> Result<Option<Response>> {
        let key = self.key(path);
        if_there(self.send(self.bucket.get_object(Some(&self.credentials), &key), &[], None))
    }

    pub fn head(&self, path: &str) -> Result<Option<Response>> {
        let key = self.key(path);
        if_there(self.send(self.bucket.head_object(Some(&self.credentials), &key), &[], None))
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let key = self.key(path);
        if_there(self.send(self.bucket.delete_object(Some(&self.credentials), &key), &[], None))
            .map(drop)
    }

    /// All under a directory, or with `only_directories` the directories right in it.
    pub fn list(&self, directory: &str, only_directories: bool) -> Result<Vec<Object>> {
        let (mut all, mut token) = (Vec::new(), None::<String>);
        loop {
            let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
            action.with_prefix(self.key(directory));
            if only_directories {
                action.with_delimiter("/");
            }
            if let Some(token) = token {
                action.with_continuation_token(token);
            }
            let page = ListObjectsV2::parse_response(&xml(self.send(action, &[], None)?)?);
            let page = page.context("the endpoint's list of files is not one of S3's")?;
            let directories = page.common_prefixes.into_iter().map(|it| (it.prefix, None));
            let files =
                page.contents.into_iter().filter(|_| !only_directories).map(|it| (it.key, it.size));
            for (key, size) in directories.chain(files) {
                all.extend(
                    key.strip_prefix(&self.prefix)
                        .map(|path| Object { path: path.to_owned(), size }),
                );
            }
            token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
    }

    /// A transient failure is retried, and is transient in the end.
    pub fn send<'a>(
        &self,
        action: impl S3Action<'a>,
        headers: &[(&'static str, String)],
        payload: Option<Payload>,
    ) -> Result<Response> {
        self.send_and_read(action, headers, payload, Ok)
    }

    /// The same, where a failure to `read` the response is retried too.
    pub fn send_and_read<'a, A: S3Action<'a>, T>(
        &self,
        mut action: A,
        headers: &[(&'static str, String)],
        payload: Option<Payload>,
        read: impl Fn(Response) -> Result<T>,
    ) -> Result<T> {
        for (name, value) in headers {
            action.headers_mut().insert(*name, value.clone());
        }
        let url = action.sign(VALID);
        self.with_retries(|| {
            let mut request = self.client.request(A::METHOD.to_str().parse()?, url.clone());
            for (name, value) in headers {
                request = request.header(*name, value);
            }
            if let Some((size, open)) = payload {
                request =
                    request.body(open()?).timeout(PATIENCE + Duration::from_secs(size / SLOWEST));
            }
            read(self.try_once(request)?)
        })
    }

    /// Repeats the attempt after a transient failure.
    fn with_retries<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for pause in PAUSES {
            match attempt() {
                Err(error) if error.is_transient() => self.stop.sleep(pause)?,
                result => return result,
            }
        }
        attempt()
    }

    fn try_once(&self, request: RequestBuilder) -> Result<Response> {
        self.stop.check()?;
        // On a thread of its own, so that a stop need not wait for a server that hangs.
        let (sender, answer) = mpsc::channel();
        std::thread::spawn(move || drop(sender.send(request.send())));
        let answer = loop {
            match answer.recv_timeout(POLL) {
                Err(mpsc::RecvTimeoutError::Timeout) => self.stop.check()?,
                other => break other?,
            }
        };
        // The address holds the signature.
        let response = answer.map_err(|error| {
            let endpoint = self.bucket.base_url().origin().ascii_serialization();
            Diagnostic::transient(format!("{endpoint}: {}", describe(&error.without_url().into())))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(refusal(status, &text(response).unwrap_or_default()))
    }
}

pub fn text(response: Response) -> Result<String> {
    let mut text = String::new();
    match response.take(MAX_ANSWER).read_to_string(&mut text) {
        Ok(_) => Ok(text),
        Err(error) => bail!(Diagnostic::transient(format!("the answer broke off: {error}"))),
    }
}

/// Google Cloud Storage answers in a namespace of its own, and our parser accepts only Amazon's.
pub fn xml(response: Response) -> Result<String> {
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

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn if_there(answer: Result<Response>) -> Result<Option<Response>> {
    match answer {
        Err(error) if error.is::<NoSuchKey>() => Ok(None),
        answer => answer.map(Some),
    }
}

pub fn refusal(status: StatusCode, body: &str) -> anyhow::Error {
    let document = roxmltree::Document::parse(body).ok();
    let field = |name| {
        let node = document.as_ref()?.descendants().find(|node| node.has_tag_name(name))?;
        Some(text::line(node.text()?, 300))
    };
    let code = field("Code").unwrap_or_default();
    let advice = match code.as_str() {
        "NoSuchBucket" => "; create it, or correct apt.s3.url",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" => {
            "; check apt.s3.access_key and secret_key"
        }
        "ExpiredToken" | "InvalidToken" => "; renew apt.s3.session_token and its keys",
        "AccessDenied" => {
            "; the key must be allowed to list the bucket, and to get, put and delete under the prefix"
        }
        "PermanentRedirect" | "AuthorizationQueryParametersError" => {
            "; check apt.s3.region and endpoint"
        }
        _ => "",
    };
    let said = field("Message").map(|it| format!(" ({code}: {})", it.trim_end_matches('.')));
    let text = format!("the endpoint answered {status}{}{advice}", said.unwrap_or_default());
    let may_pass =
        ["RequestTimeout", "InternalError", "SlowDown", "BadDigest"].contains(&code.as_str());
    match status.as_u16() {
        404 if ["", "NoSuchKey", "NoSuchUpload"].contains(&code.as_str()) => NoSuchKey.into(),
        412 => Changed.into(),
        _ if code == "PreconditionFailed" => Changed.into(),
        501 => NotImplemented(text).into(),
        // 409 is for two conditional writes at once.
        408 | 409 | 429 | 500 | 502.. => Diagnostic::transient(text).into(),
        _ if may_pass => Diagnostic::transient(text).into(),
        _ => anyhow!(text),
    }
}
