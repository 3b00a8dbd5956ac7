//! An HTTP server on loopback that records its requests and answers by a rule that the test sets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::Linger;
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::Value;

use crate::support::wait_until;

#[derive(Debug, Clone)]
pub struct Request {
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
    pub received_at: Instant,
    /// Whether the request was answered with a 2xx status.
    pub accepted: bool,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {}", self.body))
    }

    /// Returns the header's value, or an empty string if the header is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

#[derive(Clone)]
pub enum Answer {
    /// A status, header lines that each end in CRLF, and a body.
    Http(u16, String, String),
    /// Sends nothing until the client disconnects.
    Hang,
    /// Resets the connection.
    Reset,
}

impl Answer {
    pub fn status(status: u16, body: &str) -> Self {
        Self::Http(status, String::new(), body.to_owned())
    }
}

type Rule = Box<dyn FnMut(&Request) -> Answer + Send>;

struct Shared {
    requests: Mutex<Vec<Request>>,
    rule: Mutex<Rule>,
    closed: AtomicBool,
}

pub struct Receiver {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Receiver {
    /// Starts a server that accepts every request until [`Self::answer`] sets another rule.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            requests: Mutex::default(),
            rule: Mutex::new(Box::new(|_| Answer::status(200, ""))),
            closed: AtomicBool::new(false),
        });
        let receiver = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.closed.load(Ordering::SeqCst) {
                    break;
                }
                let shared = shared.clone();
                std::thread::spawn(move || serve(&stream, &shared));
            }
        });
        receiver
    }

    /// Sets the rule that answers all further requests.
    pub fn answer(&self, rule: impl FnMut(&Request) -> Answer + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.address)
    }

    /// Returns a `[[webhook]]` table for this server. The caller may append more keys.
    pub fn table(&self) -> String {
        format!("\n[[webhook]]\nurl = \"{}\"\n", self.url())
    }

    /// Returns every request so far, including the refused requests.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// Returns the bodies of the accepted requests.
    pub fn events(&self) -> Vec<Value> {
        self.requests().iter().filter(|request| request.accepted).map(Request::json).collect()
    }

    /// Returns the types of the accepted events.
    pub fn types(&self) -> Vec<String> {
        self.events().iter().map(|event| event["type"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until an event of this type is accepted, and returns the first such event.
    #[track_caller]
    pub fn wait_for(&self, kind: &str) -> Value {
        let find = || self.events().into_iter().find(|event| event["type"] == kind);
        wait_until(&format!("{kind} arrives"), || find().is_some());
        find().unwrap()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        // A connection wakes the listening thread, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

/// Reads, records and answers one request. Returns `None` if the request is malformed or the
/// connection fails.
fn serve(mut stream: &TcpStream, shared: &Shared) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let target = lines.next()?.split(' ').nth(1)?.to_owned();
    let mut headers = HeaderMap::new();
    for line in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = line.split_once(':')?;
        headers.append(name.parse::<HeaderName>().ok()?, value.trim().parse().ok()?);
    }
    let mut body = vec![0; headers.get("content-length")?.to_str().ok()?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let body = String::from_utf8(body).ok()?;

    let mut request =
        Request { target, headers, body, received_at: Instant::now(), accepted: false };
    let answer = shared.rule.lock().unwrap()(&request);
    request.accepted = matches!(answer, Answer::Http(200..300, ..));
    shared.requests.lock().unwrap().push(request);
    match answer {
        Answer::Http(status, headers, body) => {
            let head = format!("HTTP/1.1 {status} Status\r\nConnection: close\r\n{headers}");
            write!(stream, "{head}Content-Length: {}\r\n\r\n{body}", body.len()).ok()
        }
        Answer::Hang => reader.read_to_end(&mut Vec::new()).ok().map(drop),
        Answer::Reset => {
            // Closing a socket with a linger time of zero sends a reset.
            setsockopt(stream, Linger, &nix::libc::linger { l_onoff: 1, l_linger: 0 }).ok()
        }
    }
}
