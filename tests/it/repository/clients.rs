//! The repository as real apt clients see it.

use super::server::StaticServer;
use super::*;
use crate::support::debian;

/// The start of a script that runs in a root. It makes apt strict, and defines two functions:
///
/// - `serve N` links `/srv/apt` to the repository's copy `stage-N`, and runs `apt-get update`.
/// - `has NAME VERSION` succeeds if that version of a sample package is installed.
pub const ROOT_PRELUDE: &str = r#"
    echo 'Acquire::Check-Date "true"; Acquire::Check-Valid-Until "true";
          APT::Update::Error-Mode "any"; APT::Get::Assume-Yes "true";
          quiet::NoProgress "true";' >/etc/apt/apt.conf.d/99strict
    # The root's own directories and log belong to _apt and adm, which this user namespace lacks.
    mkdir -p /srv/{lists,archives}/partial
    echo 'Dir::State::Lists "/srv/lists"; Dir::Cache::Archives "/srv/archives";
          Dir::Log::Terminal "";' >/etc/apt/apt.conf.d/99directories
    serve() { ln -sfn /mnt/stage-$1 /srv/apt; apt-get update; }
    has() { test "$(cat /usr/share/$1/version)" = "$2"; }
"#;

#[test]
fn debian_12_and_13_install_upgrade_pin_and_follow_the_rollback_advice() {
    let scratch = repository("");
    let release = |version| {
        let tool = build_deb(&scratch, "tool", version, &format!("Depends: data (= {version})"));
        let others =
            ["data", "extra"].map(|name| build_deb(&scratch, name, version, "Source: tool"));
        scratch.run(&format!("repo add {tool} {}", others.join(" "))).ok();
    };
    release("1.0+9-1");
    scratch.sh("cp -a apt stage-1");
    release("1.0+10-1");
    release("1:0.5~rc1-1");
    scratch.sh("cp -a apt stage-2");
    let downgrade_command =
        scratch.json("rollback")["downgrade_command"].as_str().unwrap().to_owned();
    scratch.sh(r#"cp -a apt stage-3; $DEBWRIGHT repo key | sed "s|$PWD|/srv|" >debwright.sources"#);

    for (root, verifier) in [(debian::bookworm(), "gpgv"), (debian::trixie(), "sqv")] {
        let script = format!(
            "{ROOT_PRELUDE} command -v {verifier}; cp debwright.sources /etc/apt/sources.list.d/
            serve 1; apt-get install tool; has tool 1.0+9-1
            serve 2; apt-get upgrade; has tool 1:0.5~rc1-1; has data 1:0.5~rc1-1
            serve 3; apt-get upgrade; has tool 1:0.5~rc1-1
            {downgrade_command}; has tool 1.0+10-1; has data 1.0+10-1; test ! -e /usr/share/extra
            apt-get install --allow-downgrades tool=1.0+9-1 data=1.0+9-1; has tool 1.0+9-1"
        );
        assert_apt_is_quiet(scratch.in_root(&root, &script));
    }
}

#[test]
fn a_looping_client_never_fails_during_fifty_publishes_promotions_and_prunes() {
    let scratch = repository("keep = 2");
    let files: Vec<_> =
        (1..=50).map(|version| build_deb(&scratch, "tool", &version.to_string(), "")).collect();
    scratch.run("repo add tool_1.deb").ok();
    scratch.run("promote 1 --to stable").ok();
    let server = StaticServer::start(&[scratch.path("apt")]);
    let client = AptClient::new(&scratch, "client", &server.url, "nightly stable");
    client.fetch("tool");

    std::thread::scope(|scope| {
        let publisher = scope.spawn(|| {
            for (file, version) in files.iter().zip(1..).skip(1) {
                scratch.run(&format!("repo add {file}")).ok();
                if version % 3 == 0 {
                    scratch.run(&format!("promote {version} --to stable")).ok();
                    scratch.run("repo prune").ok();
                }
            }
        });
        while !publisher.is_finished() {
            client.fetch("tool tool/stable");
        }
    });
    assert_eq!(client.fetch("tool tool/stable"), "tool_48_all.deb tool_50_all.deb");
}

#[test]
fn each_inrelease_has_a_later_mtime_so_that_if_modified_since_sees_every_change() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    // With an mtime in the future, the clock alone cannot give the next InRelease a later one.
    scratch.sh("touch -d '1 hour' apt/dists/nightly/InRelease");
    let server = StaticServer::start(&[scratch.path("apt")]);
    let client = AptClient::new(&scratch, "client", &server.url, "nightly");
    assert_eq!(client.fetch("tool"), "tool_1_all.deb");
    add(&scratch, "tool", "2");
    assert_eq!(client.fetch("tool"), "tool_2_all.deb");
    scratch.run("rollback").ok();
    assert_eq!(client.fetch("tool"), "tool_1_all.deb");
}

#[test]
fn a_cached_old_inrelease_still_works_for_clients_and_verify_reports_it_as_stale() {
    let scratch = repository("keep = 1");
    add(&scratch, "tool", "1+1");
    let server = StaticServer::start(&[scratch.path("cache"), scratch.path("apt")]);
    let verify = format!("repo verify {}", server.url);
    scratch.run(&verify).ok().stdout_has("2 package files are good");

    scratch
        .sh("mkdir -p cache/dists/nightly; cp -p apt/dists/nightly/InRelease cache/dists/nightly");
    add(&scratch, "tool", "2");
    add(&scratch, "tool", "3");
    assert_eq!(
        AptClient::new(&scratch, "client", &server.url, "nightly").fetch("tool"),
        "tool_1+1_all.deb"
    );
    scratch.run(&verify).exits(1).stdout_has("the served InRelease is stale").never_prints("hash");
}

#[test]
fn verify_names_each_damaged_file_on_disk_and_at_a_url() {
    let scratch = repository("");
    add(&scratch, "tool", "1");
    scratch.sh("cp -a apt intact");
    let unrelated = repository("");
    add(&unrelated, "tool", "1");
    let server = StaticServer::start(&[scratch.path("apt")]);
    let package = "pool/main/t/tool/tool_1_all.deb";
    for (damage, problem) in [
        (
            format!("printf x | dd of={package} bs=1 seek=300 conv=notrunc"),
            "tool_1_all.deb does not match",
        ),
        (format!("rm {package}"), "cannot read pool/main/t/tool/tool_1_all.deb"),
        (
            "sed -i s/sample/simple/ dists/*/main/*/by-hash/*/*".into(),
            "does not match its hash in InRelease",
        ),
        (
            "sed -i 's/^Label: .*/Label: other/' dists/nightly/InRelease".into(),
            "no good signature by a key in key.asc",
        ),
        (
            format!("cp -a {}/. .", unrelated.path("apt").display()),
            "no good signature by any of the local signing keys",
        ),
    ] {
        scratch.sh(&format!("rm -r apt; cp -a intact apt; cd apt; {damage}"));
        scratch.run("repo verify").exits(1).stdout_has(problem);
        scratch.run(&format!("repo verify {}", server.url)).exits(1).stdout_has(problem);
    }
    scratch.run(&format!("repo verify {}/elsewhere", server.url)).exits(1).stderr_has("404");
}

#[test]
fn every_channel_serves_the_hosts_architecture_and_all_others_in_the_repository() {
    let scratch = repository("");
    let host = scratch.sh("dpkg --print-architecture");
    let foreign = "m68k";
    add(&scratch, "data", "1");
    scratch.run("promote 1 --to stable").ok();
    for architecture in [&host, foreign] {
        let file = build_deb(&scratch, "tool", "1", &format!("Architecture: {architecture}"));
        scratch.run(&format!("repo add {file}")).ok();
    }
    let server = StaticServer::start(&[scratch.path("apt")]);
    for architecture in [&host, foreign] {
        let client = AptClient::new(&scratch, architecture, &server.url, "nightly stable");
        let setting =
            format!(r#"APT::Architecture "{architecture}"; APT::Architectures "{architecture}";"#);
        scratch.append(&format!("{architecture}/apt.conf"), &setting);
        assert_eq!(
            client.fetch("tool data/stable"),
            format!("data_1_all.deb tool_1_{architecture}.deb")
        );
    }
}

#[test]
fn the_sources_file_has_the_public_address_without_its_password() {
    let scratch =
        repository("url = 'https://user:dummy-password@apt.example.com/gpu/'\nname = 'gpu'");
    scratch.run("repo key").exits(1).stderr_has("nothing is published yet");
    scratch.run("repo sign").ok();
    let setup = scratch.json("repo key --channel stable");
    assert_eq!(setup["key"], scratch.read("apt/key.asc"));
    assert_eq!(setup["keyring_package"], "gpu-archive-keyring");
    let sources = setup["sources"].as_str().unwrap();
    assert!(sources.contains("URIs: https://apt.example.com/gpu\nSuites: stable\n"), "{sources}");
    assert!(scratch.read("apt/dists/nightly/InRelease").contains("Origin: gpu\nLabel: gpu\n"));
}
