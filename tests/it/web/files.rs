//! The repository, packages and logs as files.

use std::path::Path;

use base64::Engine;

use super::limits::exchange;
use super::{BEARER, RELEASES, Site, TOKEN};
use crate::support::library::Library;

/// Sets up a client with these sources, and returns a script that makes it download the library.
fn set_up_apt_client(site: &Site, sources: &str) -> &'static str {
    site.write("client/etc/apt/sources.list.d/tiny.sources", sources);
    let settings = "Dir::State::status \"/dev/null\"; APT::Sandbox::User \"root\";";
    site.write("apt.conf", format!("Dir \"{}/\"; {settings}\n", site.path("client").display()));
    "mkdir -p client/var/lib/apt/lists/partial client/var/cache/apt/archives/partial
    export APT_CONFIG=$PWD/apt.conf; apt-get update -o APT::Update::Error-Mode=any
    apt-get download libtiny1; ls *.deb"
}

/// Returns the text of the shell here-document on the page that ends with `delimiter`.
fn here_document<'a>(page: &'a str, delimiter: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("'{delimiter}'\n")).unwrap();
    rest.split_once(&format!("{delimiter}\n")).unwrap().0
}

#[test]
fn a_private_repository_accepts_only_apt_logins_and_they_grant_no_other_access() {
    let http = "apt_secrets.lab = 'dummy:of/lab+1='\noperators.alice = 'dummy-secret-of-alice'";
    let site = Site::start(Library::new(), &format!("token = '{TOKEN}'\n{http}"));
    let package = site.release("")["packages"][0]["path"].as_str().unwrap().to_owned();
    let page = site.get("/", &[BEARER]).body_lacks("dummy:of").text();
    let script = set_up_apt_client(&site, here_document(&page, "EOF"));
    site.try_sh(script).exits(100).stderr_has("401");
    let line = here_document(&page, "END");
    site.run("repo key").ok().stdout_has(line);
    let login = line.replace("NAME", "lab").replace("SECRET", "dummy:of/lab+1=");
    site.write("client/etc/apt/auth.conf.d/tiny.conf", login);
    site.try_sh(script).ok().stdout_has("libtiny1_1.0.0+1918-1");

    let basic_auth = |pair| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair));
    let lab = basic_auth("lab:dummy:of/lab+1=");
    let through_proxy = ("x-forwarded-for", "192.0.2.1");
    for path in ["/apt/", "/apt/key.asc", "/apt/dists/nightly/InRelease", "/apt/pool/none"] {
        for wrong in
            ["lab:dummy-api-token", "alice:dummy-secret-of-alice", "other:dummy:of/lab+1=", ":"]
        {
            site.get(path, &[("authorization", &basic_auth(wrong))]).has_status(401);
        }
        site.get(path, &[BEARER]).has_status(401);
    }
    let key = site.get("/apt/key.asc", &[("authorization", &lab)]).has_status(200);
    assert!(key.header("cache-control").starts_with("private"));
    for login in [&*lab, "Bearer dummy:of/lab+1="] {
        site.get("/", &[("authorization", login), through_proxy]).has_status(401);
        site.post(RELEASES, &[("authorization", login)], "").has_status(401);
        site.post("/api/v1/actions", &[("authorization", login)], "{}").has_status(401);
    }

    site.set("http", "public = true");
    site.reload();
    site.get("/runs/1", &[through_proxy]).has_status(200);
    for prefix in ["/runs/1", "/projects/tiny/releases/1918"] {
        let path = format!("{prefix}/packages/{}", package.rsplit('/').next().unwrap());
        site.get(&path, &[through_proxy]).has_status(401);
        site.get(&path, &[through_proxy, BEARER]).has_status(200);
    }
}

#[test]
fn apt_downloads_with_the_sources_from_the_page_and_sees_the_next_release() {
    let site = Site::new();
    site.release("");
    let page = site.get("/", &[]).has_status(200).body_has("sudo apt install libtiny1").text();
    let sources = here_document(&page, "EOF");
    assert!(sources.contains(&format!("URIs: {}\n", site.url("/apt"))), "{sources}");
    let script = set_up_apt_client(&site, sources);
    site.try_sh(script).ok().stdout_has("libtiny1_1.0.0+1918-1");
    site.try_sh(script).ok().stdout_has("Hit:1");
    site.release("--force");
    site.try_sh(script).ok().stdout_has("libtiny1_1.0.0+1919-1");
}

#[test]
fn files_support_conditional_and_range_requests_and_other_paths_are_not_served() {
    let site = Site::new();
    let report = site.release("");
    let path = "/apt/dists/nightly/InRelease";
    let full = site.get(path, &[]).has_status(200);
    assert_eq!(full.text(), site.read("state/apt/dists/nightly/InRelease"));
    let date = full.header("last-modified");
    let etag = full.header("etag");
    let range = ("range", "bytes=5-14");
    site.get(path, &[("if-modified-since", date)]).has_status(304);
    site.get(path, &[("if-none-match", etag)]).has_status(304);
    site.get(path, &[("if-none-match", "\"old\""), ("if-modified-since", date)]).has_status(200);
    assert_eq!(
        site.get(path, &[range, ("if-range", date)]).has_status(206).bytes,
        full.bytes[5..15]
    );
    site.get(path, &[range, ("if-range", "Thu, 01 Jan 2026 00:00:00 GMT")]).has_status(200);
    site.get(path, &[("range", "bytes=999999-")]).has_status(416);

    let package = Path::new(report["packages"][0]["path"].as_str().unwrap());
    let link = format!("1/packages/{}", package.file_name().unwrap().display());
    site.get("/runs/1", &[])
        .body_has(&link)
        .body_has(report["packages"][0]["sha256"].as_str().unwrap());
    assert_eq!(
        site.get(&format!("/runs/{link}"), &[]).has_status(200).bytes,
        std::fs::read(package).unwrap()
    );
    assert_eq!(site.get("/runs/1/log", &[]).has_status(200).text(), site.read("state/runs/1/log"));

    site.sh("ln -s ../../keys state/apt/pool/link; test -s state/apt/pool/link/apt.asc");
    site.write("state/apt/stray.txt", "not ours");
    for path in [
        "/apt/../keys/apt.asc",
        "/apt/pool/../../keys/apt.asc",
        "/apt/pool/%2e%2e%2f%2e%2e%2fjournal.sqlite",
        &format!("/apt/{}", site.path("config.toml").display()),
        "/apt/pool/link/apt.asc",
        "/apt/pool/%00",
        "/apt/.lock",
        "/apt/stray.txt",
        "/apt/pool/",
        "/runs/1/packages/..%2flog",
    ] {
        let response = exchange(&site, &format!("GET {path} HTTP/1.0\r\n\r\n"));
        assert!(response.starts_with("HTTP/1.0 404"), "{path}: {response}");
    }
}
