//! The copy in a bucket, on a real MinIO.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Client, add, deb, kill, offered, quiet, repository, snapshot};
use crate::support::library::Library;
use crate::support::servers::{MINIO, serve};
use crate::support::{Background, Ran, Scratch, wait_until};

const PUBLIC: &str = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::apt/*"}]}"#;

/// The bucket `apt`, which anyone may read.
struct Server<'a> {
    scratch: &'a Scratch,
    port: u16,
    /// For the config. It leads through a proxy, which keeps the files `requests` and `faults`.
    table: String,
    _processes: [Background; 2],
}

impl<'a> Server<'a> {
    /// Adds its table to the config.
    fn start(scratch: &'a Scratch) -> Self {
        let settings = "MINIO_ROOT_USER=dummy-id MINIO_ROOT_PASSWORD=dummy-secret MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off";
        let (minio, port) = serve(
            scratch,
            &format!("{settings} exec {MINIO} server --quiet --address 127.0.0.1:$PORT objects"),
        );
        scratch.write("proxy.py", include_str!("../../../benches/s3_proxy.py"));
        let (proxy, proxy_port) = serve(scratch, &format!("exec python3 proxy.py $PORT {port}"));
        scratch.write("s3-secret", "\u{feff}dummy-secret\r\n");
        let table = format!(
            "\n[apt.s3]\nurl = 's3://apt/gpu/'\nendpoint = 'http://127.0.0.1:{proxy_port}'\naccess_key = 'dummy-id'\nsecret_key = {{ file = {:?} }}\n",
            scratch.path("s3-secret")
        );
        scratch.append("config.toml", &table);
        let server = Self { scratch, port, table, _processes: [minio, proxy] };
        wait_until("the bucket is made", || server.curl("-X PUT", "").code == Some(0));
        server.curl(&format!("-X PUT -d '{PUBLIC}'"), "?policy=").ok();
        server
    }

    fn curl(&self, options: &str, path: &str) -> Ran {
        let signed = "--aws-sigv4 aws:amz:us-east-1:s3 -u dummy-id:dummy-secret -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
        self.scratch.try_sh(&format!(
            "curl -fsS {signed} {options} 'http://127.0.0.1:{}/apt{path}'",
            self.port
        ))
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/apt/gpu", self.port)
    }

    /// The names of the objects that end so.
    fn names(&self, end: &str) -> String {
        let listing = self.curl("", "?list-type=2").ok().stdout;
        let keys = listing
            .split("<Key>")
            .skip(1)
            .filter_map(|it| it.split('<').next()?.rsplit('/').next());
        Vec::from_iter(keys.filter(|name| name.ends_with(end) && !name.contains("keyring")))
            .join(" ")
    }

    /// Those that were made since the last call.
    fn requests(&self) -> Vec<String> {
        self.scratch
            .sh("touch requests; cat requests; rm requests")
            .lines()
            .map(Into::into)
            .collect()
    }

    fn writes(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .filter(|it| !it.starts_with("GET") && !it.starts_with("HEAD"))
            .collect()
    }

    /// Another machine, with our key and our bucket, and nothing else.
    fn second_machine(&self) -> Scratch {
        let other = repository(&self.table);
        other
            .sh(&format!("mkdir state; cp -a {} state", self.scratch.path("state/keys").display()));
        other
    }
}

#[test]
fn clients_never_fail_in_fifty_publishes_with_kills_and_a_restore_gives_the_same() {
    let scratch = repository("keep = 2");
    let server = Server::start(&scratch);
    add(&scratch, "libtool++1", "1:0~rc1+b1");
    let is_over = AtomicBool::new(false);
    let points = [
        "s3-put",
        "s3-put:3",
        "s3-packages",
        "s3-put:6",
        "s3-before-head",
        "s3-heads",
        "apt-committed",
    ];
    std::thread::scope(|scope| {
        let clients = ["a", "b"].map(|name| {
            let (client, is_over) =
                (Client::new(&scratch, name, &server.url(), "nightly"), &is_over);
            scope.spawn(move || {
                let mut seen = std::collections::BTreeSet::new();
                while !is_over.load(Ordering::SeqCst) {
                    seen.insert(client.fetch("libtool++1"));
                    std::thread::sleep(std::time::Duration::from_millis(200));
                }
                assert_eq!(client.fetch("libtool++1"), "libtool++1_1%3a50_all.deb");
                seen.len()
            })
        });
        let publishing = scope.spawn(|| {
            for number in 1..=50 {
                let call =
                    format!("repo add {}", deb(&scratch, "libtool++1", &format!("1:{number}"), ""));
                match number % 3 {
                    1 => kill(&scratch, &call, points[number / 3 % points.len()]),
                    _ => drop(scratch.run(&call).ok()),
                }
            }
        });
        let published = publishing.join();
        is_over.store(true, Ordering::SeqCst);
        published.unwrap();
        assert!(clients.into_iter().all(|client| client.join().unwrap() > 5));
    });
    assert_eq!(scratch.json("repo verify")["problems"], serde_json::json!([]));

    // Files that left before the bucket ever got them are the only difference.
    let other = server.second_machine();
    other.run("repo restore s3://apt/gpu").ok().stdout_has("dists/nightly");
    let (ours, theirs) = (snapshot(&scratch), snapshot(&other));
    assert!(theirs.lines().all(|line| ours.contains(line)), "{theirs}");
    assert_eq!(offered(&other, "nightly"), ["libtool__1 1:49", "libtool__1 1:50"]);
    other.run("repo prune --now").ok().never_prints("error");
    assert_eq!(server.names(".deb"), "libtool++1_49_all.deb libtool++1_50_all.deb");
    other.run("repo verify").ok();
}

#[test]
fn a_publish_sends_what_changed_in_order_and_deletes_only_its_own_after_the_grace() {
    let scratch = repository("keep = 1\ngrace = '1h'");
    let server = Server::start(&scratch);
    server.curl("-T config.toml", "/gpu/pool/main/o/other/other_1_all.deb").ok();
    add(&scratch, "tool", "1");
    add(&scratch, "data", "1");
    server.requests();
    add(&scratch, "tool", "2");
    let writes = server.writes();
    let packages = Vec::from_iter(writes.iter().filter(|it| it.contains("/pool/")));
    assert_eq!(packages, ["PUT /apt/gpu/pool/main/t/tool/tool_2_all.deb"]);
    assert!(
        writes[..4].iter().all(|it| it.contains("/pool/") || it.contains("/by-hash/")),
        "{writes:#?}"
    );
    assert_eq!(writes[7..], ["PUT /apt/gpu/dists/nightly/InRelease"]);
    scratch.run("repo sync").ok().stdout_has("sent 0 files");
    assert_eq!(server.writes(), [""; 0]);

    let headers = |path: &str| server.curl("-I", &format!("/gpu/{path}")).ok();
    headers("dists/nightly/InRelease")
        .stdout_has("Cache-Control: no-cache")
        .stdout_has("text/plain");
    headers("pool/main/t/tool/tool_2_all.deb")
        .stdout_has("immutable")
        .stdout_has("debian.binary-package");
    headers("dists/nightly/main/binary-amd64/Packages.gz")
        .stdout_has("no-cache")
        .never_prints("Content-Encoding");

    assert_eq!(
        server.names(".deb"),
        "data_1_all.deb other_1_all.deb tool_1_all.deb tool_2_all.deb"
    );
    scratch.edit("config.toml", "'1h'", "'1ms'");
    add(&scratch, "data", "2");
    assert_eq!(
        server.names(".deb"),
        "data_1_all.deb data_2_all.deb other_1_all.deb tool_2_all.deb"
    );

    server.curl("-X DELETE", "/gpu/pool/main/t/tool/tool_2_all.deb").ok();
    scratch.run("repo verify").exits(1).stdout_has("s3://apt/gpu").stdout_has("tool_2_all.deb");
    scratch.run("repo sync").ok().stdout_has("sent 1 file to");
    scratch.run("repo verify s3://apt/gpu").ok();
}

#[test]
fn busy_servers_lost_answers_and_a_kill_among_the_parts_lose_nothing() {
    let scratch = repository("");
    let server = Server::start(&scratch);
    scratch.write("faults", "GET InRelease busy\nPUT tool_1 lose\nPUT InRelease lose\n");
    add(&scratch, "tool", "1");
    assert_eq!(scratch.read("faults"), "");

    deb(&scratch, "large", "1", "");
    scratch.sh("head -c 17M /dev/zero >trees/large/blob; dpkg-deb -Znone -b trees/large large.deb");
    kill(&scratch, "repo add large.deb", "s3-part");
    server.curl("", "?uploads=").ok().stdout_has("large_1_all.deb");
    server.requests();
    scratch.write("faults", "PUT partNumber=2 busy\n");
    scratch.run("repo sync").ok();
    assert_eq!(server.writes().iter().filter(|it| it.ends_with(" part")).count(), 3);
    server.curl("", "?uploads=").ok().never_prints("large_1_all.deb");
    assert_eq!(
        Client::new(&scratch, "client", &server.url(), "nightly").fetch("large tool"),
        "large_1_all.deb tool_1_all.deb"
    );
}

#[test]
fn a_repository_that_is_ahead_or_not_ours_is_never_overwritten() {
    let scratch = repository("");
    let server = Server::start(&scratch);
    add(&scratch, "tool", "1");
    let other = server.second_machine();
    other.run(&format!("repo restore {}", server.url())).ok();
    assert_eq!(snapshot(&other), snapshot(&scratch));

    // The other machine publishes between our look and our write.
    let theirs = format!(
        "cd {}; DEBWRIGHT_RUN_AT= $DEBWRIGHT repo add {}",
        other.path("").display(),
        deb(&other, "tool", "2", "")
    );
    let mut ours = scratch.debwright(&format!("repo add {}", deb(&scratch, "tool", "3", "")));
    Ran::of(ours.env("DEBWRIGHT_RUN_AT", format!("s3-before-head:{theirs}")))
        .exits(1)
        .stderr_has("someone else has written the file");
    server.requests();
    scratch.run("repo sign").exits(1).stderr_has(
        "is ahead of the local repository: it has a release of tool 2 that is missing locally",
    );
    scratch.run("check").exits(1).stdout_has("is ahead of the local repository");
    let stranger = repository(&server.table);
    stranger
        .run(&format!("repo add {}", deb(&stranger, "tool", "9", "")))
        .exits(1)
        .stderr_has("InRelease belongs to another repository");
    stranger.sh("rm -r apt state");
    stranger
        .run(&format!("repo add --channel other {}", deb(&stranger, "tool", "9", "")))
        .exits(1)
        .stderr_has("belongs to another repository");
    assert_eq!(server.writes(), [""; 0]);

    scratch.sh("mv apt old");
    scratch.run("repo restore s3://apt/gpu").ok();
    add(&scratch, "tool", "4");
    assert_eq!(offered(&scratch, "nightly"), ["tool 1", "tool 2", "tool 4"]);
}

#[test]
fn a_prefix_is_taken_also_if_its_owner_has_other_distributions() {
    let scratch = repository(
        "[distribution.debian12]\nsuite = 'bookworm'\n[project.a]\ndistributions = ['debian12']",
    );
    let server = Server::start(&scratch);
    let file = deb(&scratch, "tool", "1", "");
    scratch.run(&format!("repo add --distribution debian12 {file}")).ok();
    server.requests();
    let stranger = repository(&server.table);
    let refusal = "gpu/debian12/dists/nightly/InRelease belongs to another repository";
    stranger.run("check").exits(1).stdout_has(refusal);
    stranger
        .run(&format!("repo add {}", deb(&stranger, "tool", "9", "")))
        .exits(1)
        .stderr_has(refusal);
    assert_eq!(server.writes(), [""; 0]);
}

#[test]
fn a_release_is_done_only_once_the_bucket_has_it() {
    let library = Library::quick();
    let server = Server::start(&library);
    library.write("s3-secret", "dummy-wrong");
    library
        .run("check")
        .exits(1)
        .stdout_has("check apt.s3.access_key and secret_key")
        .never_prints("dummy-");
    library
        .run("release")
        .exits(1)
        .stderr_has("would not accept the release")
        .never_prints("X-Amz");
    assert_eq!(library.bumps().len(), 0);

    library.write("s3-secret", "dummy-secret");
    library.write("faults", "GET list-type busy\n".repeat(5) + &"PUT InRelease busy\n".repeat(5));
    let failed = library.run("--json release").exits(1).stderr_has("cannot be read now").json();
    assert_eq!(
        (&failed["error"]["step"], &failed["error"]["transient"]),
        (&"sync".into(), &true.into())
    );
    assert_eq!(library.tags().len(), 0);
    assert_eq!(library.release("")["version"], failed["version"]);
    library.run("promote 1.0.0+1918-1 --to stable").ok();
    library.sh("ln -s state/apt apt");
    quiet(
        Client::new(&library, "client", &server.url(), "stable")
            .sh("apt-get update; apt-get download libtiny1"),
    );

    library.sh("mv state lost; mkdir state; cp -a lost/keys state");
    library.run("release --force").exits(1).stderr_has("debwright repo restore s3://apt/gpu");
    library.run("repo restore s3://apt/gpu").ok().stdout_has("dists/nightly, dists/stable");
    assert_eq!(library.release("--force")["previous_version"], "1.0.0+1918-1");

    library.sh("mv state/apt newer; cp -a lost/apt state");
    library.run("release --force").exits(1).stderr_has("is ahead of the local repository");
    library
        .run("repo verify")
        .exits(1)
        .stdout_has("later than the local InRelease")
        .never_prints("repo sync");
    library.sh("rm -r state/apt; mv newer state/apt; rm s3-secret");
    library.run("release --force").exits(1).stderr_has("apt.s3.secret_key");
    assert_eq!(library.bumps().len(), 2);
}

/// A package that is uploaded in two parts.
fn large_package(scratch: &Scratch, version: &str) -> String {
    scratch.sh("mkdir -p trees/large; head -c 17M /dev/urandom >trees/large/noise");
    deb(scratch, "large", version, "")
}

#[test]
fn providers_that_differ_from_aws_get_every_publish() {
    let scratch = repository("");
    let server = Server::start(&scratch);
    for (version, provider) in ["b2", "ceph", "gcs", "b2"].into_iter().enumerate() {
        scratch.write("provider", provider);
        add(&scratch, "tool", &version.to_string());
        let client = Client::new(&scratch, &format!("client{version}"), &server.url(), "nightly");
        assert_eq!(client.fetch("tool"), format!("tool_{version}_all.deb"), "{provider}");
    }
    scratch.write("provider", "gcs");
    scratch.write("faults", "POST uploadId hide\n");
    server.requests();
    scratch.run(&format!("repo add {}", large_package(&scratch, "1"))).ok();
    let writes = server.writes();
    let count = |is_wanted: fn(&&String) -> bool| writes.iter().filter(is_wanted).count();
    // Only the last request is repeated, and no part is sent again.
    assert_eq!(count(|request| request.starts_with("POST")), 3, "{writes:#?}");
    assert_eq!(count(|request| request.ends_with(" part")), 2, "{writes:#?}");
    scratch.run("repo verify").ok();
}

#[test]
fn temporary_credentials_work_with_their_session_token() {
    let scratch = repository("");
    let server = Server::start(&scratch);
    let request = "Action=AssumeRole&Version=2011-06-15&DurationSeconds=3600";
    let answer = scratch.sh(&format!(
        "curl -fsS --aws-sigv4 aws:amz:us-east-1:sts -u dummy-id:dummy-secret -d '{request}' http://127.0.0.1:{}/",
        server.port
    ));
    let field = |name: &str| {
        answer.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned()
    };
    scratch.edit("config.toml", "dummy-id", &field("AccessKeyId"));
    scratch.write("s3-secret", field("SecretAccessKey"));
    scratch.run(&format!("repo add {}", deb(&scratch, "tool", "1", ""))).exits(1).stderr_has("403");
    scratch.write("token", field("SessionToken"));
    scratch.append("config.toml", "session_token = { file = 'token' }\n");
    scratch.run("repo sync").ok();
    assert_eq!(server.names(".deb"), "tool_1_all.deb");
}
