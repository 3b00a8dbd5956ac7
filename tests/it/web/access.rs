//! Access control, and how the listener follows changes to the config.

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use base64::Engine;

use super::{BEARER, RELEASES, Reply, Site, TOKEN};
use crate::support::library::Library;
use crate::support::wait_until;

const PRIVATE_PATHS: [&str; 20] = [
    "/",
    "/runs",
    "/runs/1",
    "/runs/1/log",
    "/runs/1/packages/a.deb",
    "/api/v1/projects",
    "/api/v1/runs",
    "/api/v1/runs/1",
    "/metrics",
    "/projects/tiny",
    "/projects/tiny/releases/1918",
    "/projects/tiny/releases/1918/packages/a.deb",
    "/diff",
    "/find",
    "/actions",
    "/api/v1/projects/tiny/releases/1918",
    "/api/v1/diff",
    "/api/v1/find",
    "/api/v1/actions",
    "/api/v1/actions/1",
];

fn basic_auth(password: &str) -> String {
    format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("anyone:{password}")))
}

#[test]
fn loopback_needs_no_token_except_with_a_foreign_host_or_an_unknown_proxy() {
    let site = Site::start(Library::new(), "");
    for host in ["localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:8787"] {
        site.get("/", &[("host", host)]).has_status(200);
    }
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:8787"] {
        for path in ["/", "/healthz", "/apt/key.asc"] {
            site.get(path, &[("host", host), BEARER]).has_status(403).body_has("Host header");
        }
    }
    site.get("/", &[("x-forwarded-for", "192.0.2.1")]).has_status(403);
}

#[test]
fn a_token_applies_to_loopback_too() {
    let site = Site::start(Library::new(), &format!("token = '{TOKEN}'"));
    for path in PRIVATE_PATHS {
        site.get(path, &[]).has_status(401);
    }
    site.get("/", &[BEARER]).has_status(200);
    assert!(!site.read("daemon.err").contains("wrong secret"));
}

#[test]
fn packages_of_a_private_repository_are_refused_even_on_loopback() {
    let site = Site::start(Library::new(), "apt_secrets.lab = 'dummy-secret-of-lab'");
    site.get("/", &[]).has_status(200);
    site.get("/runs/1/packages/a.deb", &[]).has_status(403).body_has("the packages are private");
}

#[test]
fn every_kind_of_wrong_secret_is_logged_and_delayed() {
    let secrets =
        "operators.alice = 'dummy-secret-of-alice'\napt_secrets.lab = 'dummy-secret-of-lab'";
    let site = Site::start(Library::new(), &format!("token = '{TOKEN}'\n{secrets}"));
    let wrong = [("authorization", "Bearer a-wrong-guess")];
    let guesses: [(&str, &dyn Fn() -> Reply); 5] = [
        ("/runs", &|| site.get("/runs", &wrong)),
        ("/apt/key.asc", &|| {
            site.get("/apt/key.asc", &[("authorization", &basic_auth("a-wrong-guess"))])
        }),
        ("/api/v1/actions", &|| site.post("/api/v1/actions", &wrong, "{}")),
        ("/sign-in", &|| site.post("/sign-in", &[], "name=alice&secret=a-wrong-guess")),
        ("/hooks/tiny", &|| site.post("/hooks/tiny", &[("x-gitlab-token", "a-wrong-guess")], "{}")),
    ];
    for (path, guess) in guesses {
        let start = Instant::now();
        assert!([401, 403].contains(&guess().status));
        // This is only a lower bound, so a slow machine cannot fail the test.
        assert!(start.elapsed() >= Duration::from_secs(1), "{path}");
        let log = site.read("daemon.err");
        assert!(
            log.contains(&format!("refused a wrong secret from 127.0.0.1 for {path}")),
            "{log}"
        );
        assert!(!log.contains("a-wrong-guess"));
    }
}

#[test]
fn behind_a_proxy_reading_needs_the_token_unless_the_pages_are_public() {
    let http = format!("token = '{TOKEN}'\npublic_url = 'https://releases.example.com/gpu/'");
    let site = Site::start(Library::new(), &http);
    for path in PRIVATE_PATHS {
        assert!(
            site.get(path, &[]).has_status(401).header("www-authenticate").starts_with("Basic")
        );
    }
    // Each of these responses is delayed, so the requests are sent in parallel.
    std::thread::scope(|scope| {
        for path in PRIVATE_PATHS {
            for wrong in ["Bearer dummy-api-toke".to_owned(), basic_auth("wrong")] {
                let site = &site;
                scope.spawn(move || site.get(path, &[("authorization", &wrong)]).has_status(401));
            }
        }
    });
    site.get("/", &[BEARER, ("host", "releases.example.com")]).has_status(200);
    site.get("/", &[("authorization", &basic_auth(TOKEN))]).has_status(200);
    site.get("/healthz", &[]).has_status(200);
    site.get("/apt/key.asc", &[]).has_status(404);

    site.set("http", "public = true");
    site.reload();
    site.get("/", &[]).has_status(200);
    site.post(RELEASES, &[], "").has_status(401);
}

#[test]
fn a_reload_moves_the_listener_and_a_public_url_without_a_token_refuses_all_pages() {
    let site = Site::start(Library::new(), "");
    let old_address = site.address();
    site.edit("config.toml", "127.0.0.1:0", "127.0.0.2:0");
    site.set("http", "public_url = 'https://releases.example.com'");
    site.reload();
    for path in PRIVATE_PATHS {
        site.get(path, &[]).has_status(403).body_has("set [http] token");
    }
    assert!(site.read("daemon.err").contains("nobody can read the status page"));
    wait_until("the old port closes", || TcpStream::connect(&old_address).is_err());
}

#[test]
fn only_a_bearer_token_starts_a_release() {
    let site = Site::new();
    site.post(RELEASES, &[], "").has_status(401);
    site.post(RELEASES, &[("authorization", "Bearer ")], "").has_status(401);
    site.post(RELEASES, &[("authorization", &basic_auth(TOKEN))], "").has_status(401);
    site.get(RELEASES, &[BEARER]).has_status(405);

    site.edit("config.toml", "token =", "# token =");
    site.reload();
    site.post(RELEASES, &[BEARER], "").has_status(403).body_has("no token");
    site.post("/hooks/tiny", &[("x-gitlab-token", "")], "{}")
        .has_status(403)
        .body_has("hooks are off");
    assert!(site.runs().is_empty());
}

#[test]
fn a_reload_that_cannot_listen_changes_nothing() {
    let site = Site::new();
    let occupied = TcpListener::bind("127.0.0.1:0").unwrap();
    site.edit("config.toml", "127.0.0.1:0", &occupied.local_addr().unwrap().to_string());
    site.append("config.toml", "[project.added]\n");
    site.reload();
    assert!(site.read("daemon.err").contains("the old config stays in force: cannot listen on"));
    site.get("/", &[]).has_status(200).body_lacks("added");

    site.edit("config.toml", &occupied.local_addr().unwrap().to_string(), "127.0.0.1:0");
    let address = site.address();
    site.reload();
    assert_eq!(site.address(), address);
    site.get("/", &[]).has_status(200).body_has("added");
    site.post("/api/v1/projects/added/releases", &[BEARER], "")
        .has_status(409)
        .body_has("project.added.source");
}

#[test]
fn an_invalid_http_table_prevents_startup_and_the_error_names_the_key() {
    for (keys, problem) in [
        ("listen = '8787'", "not an IP address and port"),
        ("public_url = 'releases.example.com'", "must be an http(s) address"),
        ("token = { env = 'UNSET' }", "[http] token: the environment variable UNSET is not set"),
        ("token = ' '", "is empty"),
        ("hook_secrets.tinny = 'dummy-secret'", "no [project.tinny]"),
        ("token = 'dummy-secret'\noperators.al = 'dummy-secret'", "the same secret as token"),
        ("operators.al = 'x'", "operators.al is short enough to be guessed"),
        ("token = 'eleven-long'", "use at least 12 random characters"),
        ("hook_secrets.tiny = 'x'", "hook_secrets.tiny is short"),
        ("apt_secrets.al = 'x'", "apt_secrets.al is short"),
        (
            "operators.al = 'dummy-secret'\napt_secrets.al = 'dummy-secret'",
            "same secret as operators.al",
        ),
        ("apt_secrets.al = 'dummy secret'", "cannot be written into apt's auth.conf"),
        ("operators.'a b' = 'dummy-secret'", "not a valid login name"),
    ] {
        let library = Library::new();
        library.set("http", keys);
        library.run("daemon").exits(2).stderr_has(problem);
    }
}
