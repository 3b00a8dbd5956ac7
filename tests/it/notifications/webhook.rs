//! Single webhook requests: signatures, responses, secrets and config errors.

use standardwebhooks::Webhook;

use super::receiver::{Answer, Receiver};
use super::{with_certificate, with_endpoints};
use crate::support::{Background, Ran, wait_until};

#[test]
fn the_official_verifier_accepts_the_signature_only_with_the_right_secret() {
    let receiver = Receiver::start();
    let scratch = with_endpoints(&(receiver.table() + "secret = { file = \"hook.secret\" }"));
    let encoded = "ZHVtbXktc2lnbmluZy1rZXktb2YtMzItYnl0ZXMtLS0=";
    for (secret, verifier) in [
        (format!("whsec_{encoded}\n"), Webhook::new(encoded)),
        (encoded.to_owned(), Webhook::new(encoded)),
        ("dummy words".to_owned(), Webhook::from_bytes(b"dummy words".to_vec())),
    ] {
        scratch.write("hook.secret", secret);
        scratch.run("notify test").ok().stdout_has("delivered");
        let request = receiver.requests().pop().unwrap();
        let body = request.body.as_bytes();
        let verifier = verifier.unwrap();
        verifier.verify(body, &request.headers).unwrap();
        assert!(verifier.verify(&body[1..], &request.headers).is_err());
        assert!(Webhook::new("AAAA").unwrap().verify(body, &request.headers).is_err());
        assert_eq!(request.header("content-type"), "application/json");
        assert!(request.header("user-agent").starts_with("debwright/"));
    }
    assert_eq!(receiver.types(), ["notify.test"; 3]);

    scratch.write("hook.secret", "whsec_not base64");
    scratch.run("notify test").exits(1).stdout_has("openssl rand").never_prints("not base64");
    assert_eq!(receiver.requests().len(), 3);
}

#[test]
fn plain_http_needs_no_ca_certificates_and_loopback_bypasses_the_proxy() {
    let receiver = Receiver::start();
    let proxy = Receiver::start();
    let scratch = with_endpoints(&receiver.table());
    scratch.write("no-certificates/none.pem", "");
    let mut command = scratch.debwright("notify test");
    command.env("SSL_CERT_FILE", "no-certificates/none.pem").env("SSL_CERT_DIR", "no-certificates");
    Ran::of(command.env("http_proxy", proxy.url())).ok();
    assert_eq!(receiver.requests().len(), 1);
    assert_eq!(proxy.requests().len(), 0);
}

#[test]
fn https_works_only_with_a_certificate_that_the_system_trusts() {
    const SERVER: &str = r#"
import http.server, os, pathlib, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        pathlib.Path("body").write_bytes(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(204)
        self.end_headers()
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
pathlib.Path("new").write_text(f"https://127.0.0.1:{server.server_port}/dummy-token")
os.rename("new", "url")
server.serve_forever()"#;
    let scratch = with_certificate();
    let _server = Background::start(scratch.command("/usr/bin/python3").args(["-c", SERVER]));
    wait_until("the server listens", || scratch.path("url").exists());
    scratch.write("config.toml", "[[webhook]]\nurl = { file = \"url\" }");

    scratch.run("notify test").exits(1).stdout_has("add your own CA").never_prints("dummy");
    assert!(!scratch.path("body").exists());
    Ran::of(scratch.debwright("notify test").env("SSL_CERT_FILE", "ca.pem")).ok();
    assert!(scratch.read("body").contains("notify.test"));
}

#[test]
fn a_redirect_is_not_followed() {
    let receiver = Receiver::start();
    let elsewhere = Receiver::start();
    let location = format!("Location: {}\r\n", elsewhere.url());
    receiver.answer(move |_| Answer::Http(307, location.clone(), String::new()));
    with_endpoints(&receiver.table())
        .run("notify test")
        .exits(1)
        .stdout_has("redirects are not followed");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn notify_test_reports_each_endpoint_or_only_the_named_endpoint() {
    let receiver = Receiver::start();
    let unset = "[[webhook]]\nname = \"unset\"\nurl = { env = \"HOOK_URL\" }";
    let scratch = with_endpoints(&format!("{}name = \"good\"\n{unset}", receiver.table()));
    let result = scratch.run("--json notify test").exits(1).json();
    assert_eq!(result["endpoints"][0]["delivered"], true);
    assert_eq!(result["endpoints"][1]["error"], "the environment variable HOOK_URL is not set");

    scratch.run("notify test good").ok().never_prints("unset");
    scratch.run("notify test other").exits(2).stderr_has("its endpoints are: good, unset");
    let malformed = Ran::of(scratch.debwright("notify test unset").env("HOOK_URL", "dummy-token"));
    malformed.exits(1).stdout_has("must start with https://").never_prints("dummy-token");
}

#[test]
fn with_nothing_to_send_the_commands_report_that_and_create_no_state() {
    let scratch = with_endpoints("");
    scratch.run("notify test").exits(2).stderr_has("no [[webhook]] or [[email]] table");
    scratch.run("notify list").ok().stdout_has("No notifications yet");
    scratch.run("notify flush").ok().stdout_has("Nothing is waiting");
    assert!(!scratch.path("state").exists());
}

#[test]
fn invalid_endpoints_are_config_errors_with_line_numbers() {
    let scratch = with_endpoints(
        r#"[[webhook]]
name = "team"
url = "hooks.example.com/dummy-token"
events = []
[[email]]
name = "team"
host = "127.0.0.1"
tls = "none"
username = "releases"
password = "dummy-password"
from = "releases@example.com"
to = []"#,
    );
    scratch
        .run("notify list")
        .exits(2)
        .stderr_has(":4:7: a webhook's URL must start with https://")
        .stderr_has(":5:10: name an event")
        .stderr_has(":7:8: another endpoint has this name")
        .stderr_has(":9:7: a password is never sent without TLS")
        .stderr_has(":13:6: name at least one recipient")
        .never_prints("dummy");

    scratch.edit("config.toml", "events = []", "events = [\"release.done\"]");
    scratch.edit("config.toml", "127.0.0.1", "127.0.0.1:25");
    scratch.edit("config.toml", "to = []", r#"to = ["a@example.com\nBcc: b@example.com"]"#);
    scratch
        .run("notify list")
        .exits(2)
        .stderr_has("is not one of: release.started")
        .stderr_has("write only the server's name")
        .stderr_has("is not a single address");
}
