//! The daemon's HTTP server, as browsers, scripts, forges, apt and Prometheus use it.

mod access;
mod actions;
mod api;
mod browser;
mod customers;
mod files;
mod front_page;
mod hooks;
mod limits;
mod metrics;
mod operator_workflow;
mod outcomes;
mod pages;
mod promoting;
mod rolling_back;
mod searching;
mod signing_in;
mod stale_forms;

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

/// A library whose daemon listens on a free loopback port.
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
    /// Starts a site that has a token, and pages that anyone may read.
    fn new() -> Self {
        Self::start(Library::new(), &format!("token = '{TOKEN}'\npublic = true"))
    }

    /// Starts a site with these keys in its `[http]` table.
    fn start(library: Library, http: &str) -> Self {
        library.set("http", &format!("listen = '127.0.0.1:0'\n{http}"));
        Self { daemon: library.daemon(), library }
    }

    /// Starts a site with operators, and a browser in which alice has signed in.
    fn with_signed_in_browser(library: Library) -> (Self, Browser) {
        let site = Self::start(library, OPERATORS);
        let browser = Browser::start(&site);
        browser.open(&site.url("/sign-in"));
        browser.fill("[name=name]", "alice");
        browser.fill("[name=secret]", &format!("{ALICE}\n"));
        browser.wait_for_text("#sign-out", "alice");
        (site, browser)
    }

    fn restart(&mut self) {
        self.daemon.signal(Signal::SIGTERM);
        assert_eq!(self.daemon.wait(), Some(0));
        self.daemon = self.library.daemon();
    }

    /// Waits until the daemon has accepted or rejected the config on disk.
    fn reload(&self) {
        let reload_attempts = || {
            let log = self.read("daemon.err");
            log.matches("reloaded ").count() + log.matches("the old config stays").count()
        };
        let before = reload_attempts();
        self.daemon.signal(Signal::SIGHUP);
        wait_until("the daemon reloads", || reload_attempts() > before);
    }

    fn address(&self) -> String {
        address_in(&self.read("daemon.err"))
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    fn get(&self, path: &str, headers: &[(&str, &str)]) -> Reply {
        send_request(Method::GET, &self.url(path), headers, "")
    }

    fn post(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        send_request(Method::POST, &self.url(path), headers, body)
    }

    /// Waits until the run has ended, and returns its report from the API.
    fn wait_for_end(&self, run: u32) -> Value {
        let read = || self.get(&format!("/api/v1/runs/{run}"), &[BEARER]).json();
        wait_until(&format!("run {run} ends"), || read()["finished_at"].is_string());
        read()
    }

    /// Returns each run's trigger and outcome, oldest first.
    fn runs(&self) -> Vec<String> {
        let history = self.json("history");
        let runs = history["runs"].as_array().unwrap().iter().rev();
        runs.map(|run| format!("{} {}", run["trigger"], run["outcome"]).replace('"', "")).collect()
    }
}

/// Returns the address at which a daemon listens, according to its log.
fn address_in(log: &str) -> String {
    let (_, rest) = log.rsplit_once("listening on http://").unwrap();
    rest.lines().next().unwrap().to_owned()
}

fn send_request(method: Method, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    #[expect(deprecated, reason = "it is the provider that the program is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(None)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let mut request = client.request(method, url).body(body.to_owned());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }

    let response = request.send().unwrap();
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    Reply { status, headers, bytes: response.bytes().unwrap().into() }
}

/// An HTTP response, with methods that assert on it.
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
        serde_json::from_slice(&self.bytes)
            .unwrap_or_else(|error| panic!("{error} in {}", self.text()))
    }

    #[track_caller]
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    fn has_status(self, status: u16) -> Self {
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
