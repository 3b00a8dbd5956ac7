//! Notifications by mail, tested against a real SMTP server.

use serde_json::{Value, json};

use super::{
    delivery_fields, library_with_endpoints, push_with_message, with_certificate, with_endpoints,
};
use crate::support::servers::wait_for_server;
use crate::support::{Background, Ran, Scratch};

const LOGIN: &str = "username = \"releases\"\npassword = \"dummy-smtp-password\"\n";

struct SmtpServer {
    _process: Background,
    directory: Scratch,
}

impl SmtpServer {
    /// Starts the server. `tls` is `starttls`, `implicit` or `none`.
    fn start(tls: &str) -> Self {
        let directory = with_certificate();
        directory.write("smtp_server.py", include_str!("smtp_server.py"));
        directory.write("mails", "");
        let mut python = directory.command("/usr/bin/python3");
        let mut process = directory.start_command("smtp", python.args(["smtp_server.py", tls]));
        wait_for_server(&directory, "smtp", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", directory.read("smtp.err"));
            directory.path("smtp.port").exists()
        });
        Self { _process: process, directory }
    }

    /// Returns an `[[email]]` table for this server, which ends with `extra_keys`.
    fn table(&self, extra_keys: &str) -> String {
        format!(
            "[[email]]\nhost = \"127.0.0.1\"\nport = {}\n\
             from = \"Releases <releases@example.com>\"\n\
             to = [\"Zoë <team@example.com>\"]\n{extra_keys}",
            self.directory.read("smtp.port")
        )
    }

    /// Runs the program so that it trusts this server.
    fn run(&self, scratch: &Scratch, arguments: &str) -> Ran {
        Ran::of(scratch.debwright(arguments).env("SSL_CERT_FILE", self.directory.path("ca.pem")))
    }

    /// Returns the mails that the server has accepted.
    fn mails(&self) -> Vec<Value> {
        self.directory.read("mails").lines().map(|line| line.parse().unwrap()).collect()
    }
}

#[test]
fn mail_is_sent_over_either_kind_of_tls_with_a_login_or_unencrypted_to_a_relay() {
    for (tls, login) in [("starttls", LOGIN), ("implicit", LOGIN), ("none", "")] {
        let server = SmtpServer::start(tls);
        let scratch = with_endpoints(&server.table(&format!("tls = \"{tls}\"\n{login}")));
        server.run(&scratch, "notify test").ok();
        let [mail] = &server.mails()[..] else { panic!("expected exactly one mail over {tls}") };
        let is_secured = tls != "none";
        assert_eq!(mail["tls"], is_secured, "{tls}");
        assert_eq!(mail["login"], is_secured, "{tls}");
        assert_eq!(mail["headers"]["to"], "Zoë <team@example.com>");
    }
}

#[test]
fn nothing_is_sent_to_a_server_without_tls_or_with_an_unknown_certificate() {
    let plain = SmtpServer::start("none");
    let untrusted = SmtpServer::start("starttls");
    plain.run(&with_endpoints(&plain.table(LOGIN)), "notify test").exits(1).stdout_has("STARTTLS");
    // The program trusts only the CA of `plain`.
    plain
        .run(&with_endpoints(&untrusted.table(LOGIN)), "notify test")
        .exits(1)
        .stdout_has("certificate");
    assert!(plain.mails().is_empty());
    assert!(untrusted.mails().is_empty());
}

#[test]
fn a_mail_is_retried_after_a_wrong_password_or_a_busy_server_and_commits_cannot_add_headers() {
    let server = SmtpServer::start("starttls");
    let library = library_with_endpoints(&server.table(&LOGIN.replace("smtp", "wrong")));
    push_with_message(&library, "GPU-5 - Größer\rBcc: other@example.com\r\n.\r\nSubject: other");
    let release =
        server.run(&library, "--json release").ok().stderr_has("535").never_prints("dummy");
    library.edit("config.toml", "dummy-wrong", "dummy-smtp");
    server.directory.write("smtp.busy", "");
    server.run(&library, "notify flush").exits(1).stderr_has("451");
    server.directory.sh("rm smtp.busy");
    server.run(&library, "notify flush").ok();

    let [mail] = &server.mails()[..] else { panic!("expected exactly one mail") };
    let headers = &mail["headers"];
    let body = mail["body"].as_str().unwrap();
    let version = release.json()["version"].as_str().unwrap().to_owned();
    assert!(
        headers["subject"].as_str().unwrap().ends_with(&format!("{version} released to nightly"))
    );
    let id = delivery_fields(&library, "id").remove(0);
    assert_eq!(headers["message-id"], format!("<{}@example.com>", id.as_str().unwrap()));
    assert_eq!(mail["to"], json!(["team@example.com"]));
    assert_eq!(headers["bcc"], Value::Null);
    assert!(body.contains("GPU-5 <https://tickets.example.com/5>\n  * Größer Bcc:"), "{body}");
}

#[test]
fn an_unknown_recipient_is_named_and_the_others_get_the_mail() {
    let server = SmtpServer::start("starttls");
    let scratch =
        with_endpoints(&server.table("").replace("to = [", "to = [\"gone@example.com\", "));
    server
        .run(&scratch, "notify test")
        .exits(1)
        .stdout_has("for gone@example.com")
        .stdout_has("550");
    let [mail] = &server.mails()[..] else { panic!("expected exactly one mail") };
    assert_eq!(mail["to"], json!(["team@example.com"]));
}

#[test]
fn each_recipient_gets_one_copy_and_a_failing_recipient_delays_no_other() {
    let server = SmtpServer::start("starttls");
    let recipients = "to = [\"gone@example.com\", \"full@example.com\", \"last@example.com\", ";
    let library =
        library_with_endpoints(&server.table("name = 'mail'").replace("to = [", recipients));
    let copies = |name: &str| {
        let address = json!(format!("{name}@example.com"));
        server
            .mails()
            .iter()
            .filter(|mail| mail["to"].as_array().unwrap().contains(&address))
            .count()
    };
    server.directory.write("smtp.full", "");
    server
        .run(&library, "release")
        .ok()
        .stderr_has("queued for mail:full@example.com")
        .stderr_has("gave up");
    server.run(&library, "notify flush").exits(1).stderr_has("450");
    server.run(&library, "release --force").ok();
    assert_eq!(["team", "last", "full"].map(copies), [2, 2, 0]);

    server.directory.sh("rm smtp.full");
    server.run(&library, "notify flush").ok().stdout_has("2 delivered");
    assert_eq!(["team", "last", "full", "gone"].map(copies), [2, 2, 2, 0]);
}

#[test]
fn a_mail_stays_queued_after_a_refused_login_with_any_reply_code() {
    let server = SmtpServer::start("starttls");
    let library = library_with_endpoints(&server.table(LOGIN));
    server.directory.write(
        "smtp.refusal",
        "550 5.7.30 Basic authentication is not supported for Client Submission.",
    );
    server.run(&library, "release").ok().stderr_has("refused the login").stderr_has("still queued");
    server.directory.write("smtp.refusal", "554 5.7.0 Account locked");
    server
        .run(&library, "notify flush")
        .exits(1)
        .stderr_has("Account locked")
        .never_prints("gave up");
    server.directory.sh("rm smtp.refusal");
    server.run(&library, "notify flush").ok();
    assert_eq!(server.mails().len(), 1);
}
