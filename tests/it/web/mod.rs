//! The daemon's HTTP side, as browsers, scripts, forges, apt and Prometheus use it.

mod access;
mod actions;
mod api;
mod browser;
mod files;
mod front_page;
mod hooks;
mod limits;
mod metrics;
mod operating;
mod pages;
mod promoting;
mod rolling_back;
mod searching;
mod signing_in;
mod stale_forms;
mod truth;

use std::ops::Deref;

use nix::sys::signal::Signal;
use reqwest::Method;
use reqwest::blocking::Client;
use reqwest::header::HeaderMap;
use serde_json::Value;

use self::actions::{ALICE, OPERATORS};
use self::browser::Browser;
use crate::support::library::Library;
use crate::support::{Background, wait_until};

const TOKEN: &str = "dummy-api-token";
const BEARER: (&str, &str) = ("authorization", "Bearer dummy-api-token");
const RELEASES: &str = "/api/v1/projects/tiny/releases";

/// A library whose daemon listens on a free port of loopback.
struct Site {
    daemon: Background,
    library: Library,
}

impl Deref for Site {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
    }
}

impl Site {
    /// With a token, and pages that anyone may read.
    fn new() -> Self {
        Self::start(Library::new(), &format!("token = '{TOKEN}'\npublic = true"))
    }

    fn start(library: Library, http: &str) -> Self {
        library.set("http", &format!("listen = '127.0.0.1:0'\n{http}"));
        Self { daemon: library.daemon(), library }
    }

    /// A site with operators, and a browser in which alice has signed in.
    fn operated(library: Library) -> (Self, Browser) {
        let site = Self::start(library, OPERATORS);
        let browser = Browser::start(&site);
        browser.open(&site.url("/sign-in"));
        browser.fill("[name=name]", "alice");
        browser.fill("[name=secret]", &format!("{ALICE}\n"));
        browser.sees("#sign-out", "alice");
        (site, browser)
    }

    fn restart(&mut self) {
        self.daemon.signal(Signal::SIGTERM);
        assert_eq!(self.daemon.wait(), Some(0));
        self.daemon = self.library.daemon();
    }

    /// Waits until the daemon has taken or refused the config on disk.
    fn reload(&self) {
        let verdicts = || {
            let log = self.read("daemon.err");
            log.matches("reloaded ").count() + log.matches("the old config stays").count()
        };
        let before = verdicts();
        self.daemon.signal(Signal::SIGHUP);
        wait_until("the daemon reloads", || verdicts() > before);
    }

    fn address(&self) -> String {
        address_in(&self.read("daemon.err"))
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    fn get(&self, path: &str, headers: &[(&str, &str)]) -> Reply {
        call(Method::GET, &self.url(path), headers, "")
    }

    fn post(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        call(Method::POST, &self.url(path), headers, body)
    }

    /// The run as the API gives it, once it has ended.
    fn ended(&self, run: u32) -> Value {
        let read = || self.get(&format!("/api/v1/runs/{run}"), &[BEARER]).json();
        wait_until(&format!("run {run} ends"), || read()["finished_at"].is_string());
        read()
    }

    /// Each run's trigger and outcome, oldest first.
    fn runs(&self) -> Vec<String> {
        let history = self.json("history");
        let runs = history["runs"].as_array().unwrap().iter().rev();
        runs.map(|run| format!("{} {}", run["trigger"], run["outcome"]).replace('"', "")).collect()
    }
}

/// Where a daemon with this log listens now.
fn address_in(log: &str) -> String {
    let (_, rest) = log.rsplit_once("listening on http://").unwrap();
    rest.lines().next().unwrap().to_owned()
}

fn call(method: Method, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    #[expect(deprecated, reason = "it is the provider that the program is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(None)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let request = client.request(method, url).body(body.to_owned());
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = request.send().unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Reply { status, headers, bytes: response.bytes().unwrap().into() }
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    bytes: Vec<u8>,
}

impl Reply {
    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|e| panic!("{e} in {}", self.text()))
    }

    #[track_caller]
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    #[track_caller]
    fn body_has(self, text: &str) -> Self {
        assert!(self.text().contains(text), "no {text:?} in {}", self.text());
        self
    }

    #[track_caller]
    fn body_lacks(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "{text:?} in {}", self.text());
        self
    }
}
