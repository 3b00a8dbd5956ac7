//! The repository's copy in an S3 bucket, tested against a real MinIO server.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use itertools::Itertools;

use super::{
    AptClient, DISTRIBUTION, add, assert_apt_is_quiet, build_deb, kill_at, published_releases,
    repository, snapshot,
};
use crate::support::library::Library;
use crate::support::servers::{MINIO, serve};
use crate::support::{Background, Ran, Scratch, wait_until};

const PUBLIC_READ_POLICY: &str = concat!(
    r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","#,
    r#""Action":"s3:GetObject","Resource":"arn:aws:s3:::apt/*"}]}"#
);

/// The bucket `apt`, which anyone may read.
struct Bucket<'a> {
    scratch: &'a Scratch,
    port: u16,
    /// The `[apt.s3]` table. Its endpoint is a proxy, which logs to the file `requests` and injects
    /// the failures that the file `faults` lists.
    table: String,
    _processes: [Background; 2],
}

impl<'a> Bucket<'a> {
    /// Starts the servers, creates the bucket and adds its table to the config.
    fn start(scratch: &'a Scratch) -> Self {
        let settings = "MINIO_ROOT_USER=dummy-id MINIO_ROOT_PASSWORD=dummy-secret \
                        MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off";
        let (minio, port) = serve(
            scratch,
            &format!("{settings} exec {MINIO} server --quiet --address 127.0.0.1:$PORT objects"),
        );

        scratch.write("proxy.py", include_str!("../../../benches/s3_proxy.py"));
        let (proxy, proxy_port) = serve(scratch, &format!("exec python3 proxy.py $PORT {port}"));

        scratch.write("s3-secret", "\u{feff}dummy-secret\r\n");
        let table = format!(
            "\n[apt.s3]\nurl = 's3://apt/gpu/'\nendpoint = 'http://127.0.0.1:{proxy_port}'\n\
             access_key = 'dummy-id'\nsecret_key = {{ file = {:?} }}\n",
            scratch.path("s3-secret")
        );
        scratch.append("config.toml", &table);

        let bucket = Self { scratch, port, table, _processes: [minio, proxy] };
        wait_until("the bucket is made", || bucket.curl("-X PUT", "").code == Some(0));
        bucket.curl(&format!("-X PUT -d '{PUBLIC_READ_POLICY}'"), "?policy=").ok();
        bucket
    }

    /// Sends a signed request directly to MinIO, without the proxy.
    fn curl(&self, options: &str, path: &str) -> Ran {
        let signed = "--aws-sigv4 aws:amz:us-east-1:s3 -u dummy-id:dummy-secret \
                      -H x-amz-content-sha256:UNSIGNED-PAYLOAD";
        self.scratch.try_sh(&format!(
            "curl -fsS {signed} {options} 'http://127.0.0.1:{}/apt{path}'",
            self.port
        ))
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/apt/gpu", self.port)
    }

    /// Lists the file names of the objects with this suffix, without the keyring package.
    fn object_names(&self, suffix: &str) -> String {
        let listing = self.curl("", "?list-type=2").ok().stdout;
        let keys = listing.split("<Key>").skip(1).filter_map(|element| element.split('<').next());
        keys.filter_map(|key| key.rsplit('/').next())
            .filter(|name| name.ends_with(suffix) && !name.contains("keyring"))
            .join(" ")
    }

    /// Returns the requests that the proxy has logged, and clears its log.
    fn take_requests(&self) -> Vec<String> {
        self.scratch
            .sh("touch requests; cat requests; rm requests")
            .lines()
            .map(Into::into)
            .collect()
    }

    /// Like [`Self::take_requests`], but returns only the requests that change the bucket.
    fn take_writes(&self) -> Vec<String> {
        self.take_requests()
            .into_iter()
            .filter(|request| !request.starts_with("GET") && !request.starts_with("HEAD"))
            .collect()
    }

    /// Returns another machine that has the same key and bucket, but no repository.
    fn second_machine(&self) -> Scratch {
        let other = repository(&self.table);
        other
            .sh(&format!("mkdir state; cp -a {} state", self.scratch.path("state/keys").display()));
        other
    }
}

#[test]
fn clients_never_fail_during_fifty_publishes_with_kills_and_the_bucket_can_be_restored() {
    let scratch = repository("keep = 2");
    let bucket = Bucket::start(&scratch);
    add(&scratch, "libtool++1", "1:0~rc1+b1");
    let is_finished = AtomicBool::new(false);
    let kill_points = [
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
            let client = AptClient::new(&scratch, name, &bucket.url(), "nightly");
            let is_finished = &is_finished;
            scope.spawn(move || {
                let mut seen = BTreeSet::new();
                while !is_finished.load(Ordering::SeqCst) {
                    seen.insert(client.fetch("libtool++1"));
                    std::thread::sleep(Duration::from_millis(200));
                }
                assert_eq!(client.fetch("libtool++1"), "libtool++1_1%3a50_all.deb");
                seen.len()
            })
        });
        let publishing = scope.spawn(|| {
            for number in 1..=50 {
                let command = format!(
                    "repo add {}",
                    build_deb(&scratch, "libtool++1", &format!("1:{number}"), "")
                );
                if number % 3 == 1 {
                    kill_at(&scratch, &command, kill_points[number / 3 % kill_points.len()]);
                } else {
                    scratch.run(&command).ok();
                }
            }
        });
        let published = publishing.join();
        is_finished.store(true, Ordering::SeqCst);
        published.unwrap();
        assert!(clients.into_iter().all(|client| client.join().unwrap() > 5));
    });
    assert_eq!(scratch.json("repo verify")["problems"], serde_json::json!([]));

    // The restored repository lacks only files that were dropped before they reached the bucket.
    let other = bucket.second_machine();
    other.run("repo restore s3://apt/gpu").ok().stdout_has("dists/nightly");
    let original = snapshot(&scratch);
    let restored = snapshot(&other);
    assert!(restored.lines().all(|line| original.contains(line)), "{restored}");
    assert_eq!(published_releases(&other, "nightly"), ["libtool__1 1:49", "libtool__1 1:50"]);
    other.run("repo prune --now").ok().never_prints("error");
    assert_eq!(bucket.object_names(".deb"), "libtool++1_49_all.deb libtool++1_50_all.deb");
    other.run("repo verify").ok();
}

#[test]
fn a_publish_uploads_changes_in_order_and_deletes_only_its_own_expired_files() {
    let scratch = repository("keep = 1\ngrace = '1h'");
    let bucket = Bucket::start(&scratch);
    bucket.curl("-T config.toml", "/gpu/pool/main/o/other/other_1_all.deb").ok();
    add(&scratch, "tool", "1");
    add(&scratch, "data", "1");
    bucket.take_requests();
    add(&scratch, "tool", "2");
    let writes = bucket.take_writes();
    let packages = writes.iter().filter(|request| request.contains("/pool/")).collect_vec();
    assert_eq!(packages, ["PUT /apt/gpu/pool/main/t/tool/tool_2_all.deb"]);
    assert!(
        writes[..4]
            .iter()
            .all(|request| request.contains("/pool/") || request.contains("/by-hash/")),
        "{writes:#?}"
    );
    assert_eq!(writes[7..], ["PUT /apt/gpu/dists/nightly/InRelease"]);
    scratch.run("repo sync").ok().stdout_has("sent 0 files");
    assert_eq!(bucket.take_writes(), [""; 0]);

    let headers = |path: &str| bucket.curl("-I", &format!("/gpu/{path}")).ok();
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
        bucket.object_names(".deb"),
        "data_1_all.deb other_1_all.deb tool_1_all.deb tool_2_all.deb"
    );
    scratch.edit("config.toml", "'1h'", "'1ms'");
    add(&scratch, "data", "2");
    assert_eq!(
        bucket.object_names(".deb"),
        "data_1_all.deb data_2_all.deb other_1_all.deb tool_2_all.deb"
    );

    bucket.curl("-X DELETE", "/gpu/pool/main/t/tool/tool_2_all.deb").ok();
    scratch.run("repo verify").exits(1).stdout_has("s3://apt/gpu").stdout_has("tool_2_all.deb");
    scratch.run("repo sync").ok().stdout_has("sent 1 file to");
    scratch.run("repo verify s3://apt/gpu").ok();
}

#[test]
fn uploads_survive_busy_servers_lost_responses_and_a_kill_between_parts() {
    let scratch = repository("");
    let bucket = Bucket::start(&scratch);
    scratch.write("faults", "GET InRelease busy\nPUT tool_1 lose\nPUT InRelease lose\n");
    add(&scratch, "tool", "1");
    assert_eq!(scratch.read("faults"), "");

    build_deb(&scratch, "large", "1", "");
    scratch.sh("head -c 17M /dev/zero >trees/large/blob; dpkg-deb -Znone -b trees/large large.deb");
    kill_at(&scratch, "repo add large.deb", "s3-part");
    bucket.curl("", "?uploads=").ok().stdout_has("large_1_all.deb");
    bucket.take_requests();
    scratch.write("faults", "PUT partNumber=2 busy\n");
    scratch.run("repo sync").ok();
    assert_eq!(bucket.take_writes().iter().filter(|request| request.ends_with(" part")).count(), 3);
    bucket.curl("", "?uploads=").ok().never_prints("large_1_all.deb");
    assert_eq!(
        AptClient::new(&scratch, "client", &bucket.url(), "nightly").fetch("large tool"),
        "large_1_all.deb tool_1_all.deb"
    );
}

#[test]
fn a_bucket_with_a_newer_or_unrelated_repository_is_never_overwritten() {
    let scratch = repository("");
    let bucket = Bucket::start(&scratch);
    add(&scratch, "tool", "1");
    let other = bucket.second_machine();
    other.run(&format!("repo restore {}", bucket.url())).ok();
    assert_eq!(snapshot(&other), snapshot(&scratch));

    // The other machine publishes between the first machine's read and write of InRelease.
    let other_publish = format!(
        "cd {}; DEBWRIGHT_RUN_AT= $DEBWRIGHT repo add {}",
        other.path("").display(),
        build_deb(&other, "tool", "2", "")
    );
    let mut publish =
        scratch.debwright(&format!("repo add {}", build_deb(&scratch, "tool", "3", "")));
    Ran::of(publish.env("DEBWRIGHT_RUN_AT", format!("s3-before-head:{other_publish}")))
        .exits(1)
        .stderr_has("someone else has written the file");
    bucket.take_requests();
    scratch.run("repo sign").exits(1).stderr_has(
        "is ahead of the local repository: it has a release of tool 2 that is missing locally",
    );
    scratch.run("check").exits(1).stdout_has("is ahead of the local repository");

    let unrelated = repository(&bucket.table);
    unrelated
        .run(&format!("repo add {}", build_deb(&unrelated, "tool", "9", "")))
        .exits(1)
        .stderr_has("InRelease belongs to another repository");
    unrelated.sh("rm -r apt state");
    unrelated
        .run(&format!("repo add --channel other {}", build_deb(&unrelated, "tool", "9", "")))
        .exits(1)
        .stderr_has("belongs to another repository");
    assert_eq!(bucket.take_writes(), [""; 0]);

    scratch.sh("mv apt old");
    scratch.run("repo restore s3://apt/gpu").ok();
    add(&scratch, "tool", "4");
    assert_eq!(published_releases(&scratch, "nightly"), ["tool 1", "tool 2", "tool 4"]);
}

#[test]
fn a_prefix_in_use_is_refused_even_if_its_owner_has_other_distributions() {
    let scratch = repository(DISTRIBUTION);
    let bucket = Bucket::start(&scratch);
    let file = build_deb(&scratch, "tool", "1", "");
    scratch.run(&format!("repo add --distribution debian12 {file}")).ok();
    bucket.take_requests();
    let unrelated = repository(&bucket.table);
    let refusal = "gpu/debian12/dists/nightly/InRelease belongs to another repository";
    unrelated.run("check").exits(1).stdout_has(refusal);
    unrelated
        .run(&format!("repo add {}", build_deb(&unrelated, "tool", "9", "")))
        .exits(1)
        .stderr_has(refusal);
    assert_eq!(bucket.take_writes(), [""; 0]);
}

#[test]
fn a_release_is_finished_only_when_it_is_in_the_bucket() {
    let library = Library::quick();
    let bucket = Bucket::start(&library);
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
    assert_eq!(failed["error"]["step"], "sync");
    assert_eq!(failed["error"]["transient"], true);
    assert_eq!(library.tags().len(), 0);
    assert_eq!(library.release("")["version"], failed["version"]);
    library.run("promote 1.0.0+1918-1 --to stable").ok();
    library.sh("ln -s state/apt apt");
    assert_apt_is_quiet(
        AptClient::new(&library, "client", &bucket.url(), "stable")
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

/// Builds a package that is large enough to be uploaded in two parts.
fn large_package(scratch: &Scratch, version: &str) -> String {
    scratch.sh("mkdir -p trees/large; head -c 17M /dev/urandom >trees/large/noise");
    build_deb(scratch, "large", version, "")
}

#[test]
fn providers_that_differ_from_aws_get_every_publish() {
    let scratch = repository("");
    let bucket = Bucket::start(&scratch);
    for (version, provider) in ["b2", "ceph", "gcs", "b2"].into_iter().enumerate() {
        scratch.write("provider", provider);
        add(&scratch, "tool", &version.to_string());
        let client =
            AptClient::new(&scratch, &format!("client{version}"), &bucket.url(), "nightly");
        assert_eq!(client.fetch("tool"), format!("tool_{version}_all.deb"), "{provider}");
    }

    scratch.write("provider", "gcs");
    scratch.write("faults", "POST uploadId hide\n");
    bucket.take_requests();
    scratch.run(&format!("repo add {}", large_package(&scratch, "1"))).ok();
    let writes = bucket.take_writes();
    let count = |is_wanted: fn(&&String) -> bool| writes.iter().filter(is_wanted).count();
    // Only the last request is repeated, and no part is sent again.
    assert_eq!(count(|request| request.starts_with("POST")), 3, "{writes:#?}");
    assert_eq!(count(|request| request.ends_with(" part")), 2, "{writes:#?}");
    scratch.run("repo verify").ok();
}

#[test]
fn temporary_credentials_work_with_their_session_token() {
    let scratch = repository("");
    let bucket = Bucket::start(&scratch);
    let request = "Action=AssumeRole&Version=2011-06-15&DurationSeconds=3600";
    let response = scratch.sh(&format!(
        "curl -fsS --aws-sigv4 aws:amz:us-east-1:sts -u dummy-id:dummy-secret \
         -d '{request}' http://127.0.0.1:{}/",
        bucket.port
    ));
    let field = |name: &str| {
        response.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned()
    };

    scratch.edit("config.toml", "dummy-id", &field("AccessKeyId"));
    scratch.write("s3-secret", field("SecretAccessKey"));
    scratch
        .run(&format!("repo add {}", build_deb(&scratch, "tool", "1", "")))
        .exits(1)
        .stderr_has("403");
    scratch.write("token", field("SessionToken"));
    scratch.append("config.toml", "session_token = { file = 'token' }\n");
    scratch.run("repo sync").ok();
    assert_eq!(bucket.object_names(".deb"), "tool_1_all.deb");
}

#[test]
fn a_snapshot_is_served_restored_and_deleted_in_the_bucket() {
    let scratch = repository("keep = 1");
    let bucket = Bucket::start(&scratch);
    add(&scratch, "tool", "1");
    bucket.take_writes();
    scratch.run("repo snapshot q1 --channel nightly").ok();
    assert!(!bucket.take_writes().iter().any(|request| request.contains(".deb")));
    add(&scratch, "tool", "2");
    scratch.run("repo prune --now").ok();
    assert_eq!(
        AptClient::new(&scratch, "client", &bucket.url(), "q1").fetch("tool"),
        "tool_1_all.deb"
    );

    let other = bucket.second_machine();
    other.run("repo restore s3://apt/gpu").ok().stdout_has("dists/q1");
    scratch.run("repo snapshot q1 --delete").ok();
    scratch.run("repo prune --now").ok();
    assert_eq!(bucket.object_names("InRelease"), "InRelease");
    assert_eq!(bucket.object_names(".deb"), "tool_2_all.deb");
    scratch.run("repo verify").ok();
}
