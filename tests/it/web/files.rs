//! The repository, packages and logs as files.

use base64::Engine;

use super::limits::exchange;
use super::{BEARER, RELEASES, Site, TOKEN};
use crate::support::library::Library;

/// Sets up a client with these sources, and returns a script that makes it download the library.
fn client(site: &Site, sources: &str) -> &'static str {
    site.write("client/etc/apt/sources.list.d/tiny.sources", sources);
    let settings = "Dir::State::status \"/dev/null\"; APT::Sandbox::User \"root\";";
    site.write("apt.conf", format!("Dir \"{}/\"; {settings}\n", site.path("client").display()));
    "mkdir -p client/var/lib/apt/lists/partial client/var/cache/apt/archives/partial
    export APT_CONFIG=$PWD/apt.conf; apt-get update -o APT::Update::Error-Mode=any
    apt-get download libtiny1; ls *.deb"
}

/// The text that the page's commands end with this word.
fn here_document<'a>(page: &'a str, end: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("'{end}'\n")).unwrap();
    rest.split_once(&format!("{end}\n")).unwrap().0
}

#[test]
fn a_private_repository_takes_its_own_logins_and_they_open_nothing_else() {
    let http = "apt_secrets.lab = 'dummy:of/lab+1='\noperators.alice = 'dummy-secret-of-alice'";
    let site = Site::start(Library::new(), &format!("token = '{TOKEN}'\n{http}"));
    let package = site.release("")["packages"][0]["path"].as_str().unwrap().to_owned();
    let page = site.get("/", &[BEARER]).body_lacks("dummy:of").text();
    let script = client(&site, here_document(&page, "EOF"));
    site.try_sh(script).exits(100).stderr_has("401");
    let line = here_document(&page, "END");
    site.run("repo key").ok().stdout_has(line);
    let login = line.replace("NAME", "lab").replace("SECRET", "dummy:of/lab+1=");
    site.write("client/etc/apt/auth.conf.d/tiny.conf", login);
    site.try_sh(script).ok().stdout_has("libtiny1_1.0.0+1918-1");

    let basic = |pair| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair));
    let (lab, far) = (basic("lab:dummy:of/lab+1="), ("x-forwarded-for", "192.0.2.1"));
    for path in ["/apt/", "/apt/key.asc", "/apt/dists/nightly/InRelease", "/apt/pool/none"] {
        for wrong in
            ["lab:dummy-api-token", "alice:dummy-secret-of-alice", "other:dummy:of/lab+1=", ":"]
        {
            site.get(path, &[("authorization", &basic(wrong))]).is(401);
        }
        site.get(path, &[BEARER]).is(401);
    }
    let key = site.get("/apt/key.asc", &[("authorization", &lab)]).is(200);
    assert!(key.header("cache-control").starts_with("private"));
    for login in [&*lab, "Bearer dummy:of/lab+1="] {
        site.get("/", &[("authorization", login), far]).is(401);
        site.post(RELEASES, &[("authorization", login)], "").is(401);
        site.post("/api/v1/actions", &[("authorization", login)], "{}").is(401);
    }

    site.set("http", "public = true");
    site.reload();
    site.get("/runs/1", &[far]).is(200);
    for start in ["/runs/1", "/projects/tiny/releases/1918"] {
        let path = format!("{start}/packages/{}", package.rsplit('/').next().unwrap());
        site.get(&path, &[far]).is(401);
        site.get(&path, &[far, BEARER]).is(200);
    }
}

#[test]
fn apt_downloads_with_the_set_up_on_the_page_and_sees_the_next_release() {
    let site = Site::new();
    site.release("");
    let page = site.get("/", &[]).is(200).body_has("sudo apt install libtiny1").text();
    let sources = here_document(&page, "EOF");
    assert!(sources.contains(&format!("URIs: {}\n", site.url("/apt"))), "{sources}");
    let script = client(&site, sources);
    site.try_sh(script).ok().stdout_has("libtiny1_1.0.0+1918-1");
    site.try_sh(script).ok().stdout_has("Hit:1");
    site.release("--force");
    site.try_sh(script).ok().stdout_has("libtiny1_1.0.0+1919-1");
}

#[test]
fn files_answer_conditional_and_range_requests_and_none_lies_outside() {
    let site = Site::new();
    let report = site.release("");
    let path = "/apt/dists/nightly/InRelease";
    let whole = site.get(path, &[]).is(200);
    assert_eq!(whole.text(), site.read("state/apt/dists/nightly/InRelease"));
    let (date, tag, range) =
        (whole.header("last-modified"), whole.header("etag"), ("range", "bytes=5-14"));
    site.get(path, &[("if-modified-since", date)]).is(304);
    site.get(path, &[("if-none-match", tag)]).is(304);
    site.get(path, &[("if-none-match", "\"old\""), ("if-modified-since", date)]).is(200);
    assert_eq!(site.get(path, &[range, ("if-range", date)]).is(206).bytes, whole.bytes[5..15]);
    site.get(path, &[range, ("if-range", "Thu, 01 Jan 2026 00:00:00 GMT")]).is(200);
    site.get(path, &[("range", "bytes=999999-")]).is(416);

    let package = std::path::Path::new(report["packages"][0]["path"].as_str().unwrap());
    let link = format!("1/packages/{}", package.file_name().unwrap().display());
    site.get("/runs/1", &[])
        .body_has(&link)
        .body_has(report["packages"][0]["sha256"].as_str().unwrap());
    assert_eq!(
        site.get(&format!("/runs/{link}"), &[]).is(200).bytes,
        std::fs::read(package).unwrap()
    );
    assert_eq!(site.get("/runs/1/log", &[]).is(200).text(), site.read("state/runs/1/log"));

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
        let answer = exchange(&site, &format!("GET {path} HTTP/1.0\r\n\r\n"));
        assert!(answer.starts_with("HTTP/1.0 404"), "{path}: {answer}");
    }
}
