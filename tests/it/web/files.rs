//! The repository, packages and logs as files.

use super::Site;
use super::limits::exchange;

#[test]
fn apt_downloads_with_the_set_up_on_the_page_and_sees_the_next_release() {
    let site = Site::new();
    site.release("");
    let page = site.get("/", &[]).is(200).says("sudo apt install libtiny1").text();
    let sources = page.split_once("'EOF'\n").unwrap().1.split_once("EOF\n").unwrap().0;
    assert!(sources.contains(&format!("URIs: {}\n", site.url("/apt"))), "{sources}");
    site.write("client/etc/apt/sources.list.d/tiny.sources", sources);
    let settings = "Dir::State::status \"/dev/null\"; APT::Sandbox::User \"root\";";
    site.write("apt.conf", format!("Dir \"{}/\"; {settings}\n", site.path("client").display()));
    let script = "mkdir -p client/var/lib/apt/lists/partial client/var/cache/apt/archives/partial
        export APT_CONFIG=$PWD/apt.conf; apt-get update -o APT::Update::Error-Mode=any
        apt-get download libtiny1; ls *.deb";
    site.try_sh(script).ok().says("libtiny1_1.0.0+1918-1");
    site.try_sh(script).ok().says("Hit:1");
    site.release("--force");
    site.try_sh(script).ok().says("libtiny1_1.0.0+1919-1");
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
    site.get("/runs/1", &[]).says(&link).says(report["packages"][0]["sha256"].as_str().unwrap());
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
