//! Each distribution's repository, as targets are added and removed, and as releases are promoted
//! and rolled back.

use std::path::Path;

use super::{AMD64, AMD64_AND_ARM64, TWO_DISTRIBUTIONS, list, outcomes, text};
use crate::customers::{BRANCH, MAINTENANCE};
use crate::notifications::receiver::Receiver;
use crate::support::distributions::table;
use crate::support::library::Library;
use crate::support::wait_until;

/// Creates a project without the slow install test.
fn quick_library(distributions: &[(&str, &str)]) -> Library {
    let library = Library::for_targets(distributions);
    library.set("project.tiny.verify", "install = false");
    library
}

/// Returns a summary of each published release, such as "debian12 nightly 1918".
fn published_releases(library: &Library) -> Vec<String> {
    let summary = |release: &serde_json::Value| {
        let distribution = release["distribution"].as_str().unwrap_or("top");
        let build = &text(&release["version"])[6..10];
        format!("{distribution} {} {build}", text(&release["channel"]))
    };
    list(&library.json("repo list")["releases"]).iter().map(summary).collect()
}

#[test]
fn promotion_and_rollback_apply_to_all_distributions() {
    let library = quick_library(&TWO_DISTRIBUTIONS);
    library.release("");
    library.change();
    library.release("");
    library.run("rollback 1.0.0+1919-1~debian99").exits(1).stderr_has("does not contain");
    let promoted = library.json("promote 1.0.0+1918-1~debian13 --to stable");
    assert_eq!(outcomes(&promoted), ["debian12/amd64 verified", "debian13/amd64 verified"]);
    let rollback = library.json("rollback");
    assert!(
        text(&rollback["downgrade_commands"]["debian13"])
            .contains(" libtiny1=1.0.0+1918-1~debian13"),
        "{rollback:#}"
    );
    let expected = ["debian12 nightly", "debian12 stable", "debian13 nightly", "debian13 stable"];
    assert_eq!(published_releases(&library), expected.map(|channel| format!("{channel} 1918")));
    assert_eq!(
        library.read("state/apt/debian12/key.asc"),
        library.read("state/apt/debian13/key.asc")
    );
    assert_eq!(
        library.sh("find state/apt/debian12 -name '*debian13*'; ls state/apt"),
        "debian12\ndebian13\ndebwright-channels.txt"
    );
    library.run("repo verify").ok();
    library.run("status").ok().stdout_has("stable (debian13)");

    let newer = library.sh("ls state/runs/2/packages/debian13-amd64/libtiny1_*");
    for flag in ["", "--distribution debian12"] {
        library
            .run(&format!("repo add {newer} --channel try {flag}"))
            .exits(1)
            .stderr_has("built for debian13");
    }
    library.run(&format!("repo add {newer} --channel try --distribution debian13")).ok();
    assert!(library.path("state/apt/debian12/dists/try/InRelease").exists());
    library.sh("rm -r state/apt/debian12");
    library.run("release --force").exits(1).stderr_has("vanished");
}

#[test]
fn adding_a_target_causes_a_release_and_removing_one_keeps_its_repository() {
    let library = quick_library(&TWO_DISTRIBUTIONS[..1]);
    library.set("apt", "keep = 1");
    library.push(
        "Add data",
        r#"echo 'install -D -m644 LICENSE "$DESTDIR/usr/share/tiny/table"' >>build.sh"#,
    );
    library.set("project.tiny.package.packages.tiny-data", "files = ['usr/share/tiny/**']");
    library.release("");
    library.append("config.toml", &table("debian13", AMD64));
    library.share_roots("debian13");
    library.edit("config.toml", "[\"debian12\"]", "['debian12', 'debian13']");
    library.release("");
    library.edit("config.toml", &table("debian12", AMD64), &table("debian12", AMD64_AND_ARM64));
    // The new architecture has no earlier changelog, but must get the same changelog as the others.
    assert_eq!(outcomes(&library.release("")).len(), 3);

    library.edit("config.toml", &table("debian12", AMD64_AND_ARM64), &table("debian12", AMD64));
    library.edit("config.toml", ", 'debian13']", "]");
    assert_eq!(library.json("release")["outcome"], "unchanged");
    let tree = || library.sh("find state/apt/debian13 -type f -exec sha256sum {} + | sort");
    let before = tree();
    library.change();
    library.release("");
    assert_eq!(tree(), before);
    library.run("promote 1920 --to stable").ok().stdout_has("to stable (debian12)");
    assert_eq!(tree(), before);
    let versions = |architecture| {
        library.sh(&format!(
            "grep -A9 '^Package: .*tiny' \
             state/apt/debian12/dists/nightly/main/binary-{architecture}/Packages | \
             grep ^Version | sort -u"
        ))
    };
    assert_eq!(versions("arm64"), "Version: 1.0.0+1920-1~debian12");
    assert!(versions("amd64").contains("1921"));
}

#[test]
fn withdrawing_the_only_release_of_a_target_gives_a_warning() {
    let library = quick_library(&TWO_DISTRIBUTIONS[..1]);
    library.release("");
    library.append("config.toml", &table("debian13", AMD64));
    library.share_roots("debian13");
    library.edit("config.toml", "[\"debian12\"]", "['debian12', 'debian13']");
    library.release("");
    let ran = library.run("rollback").ok().stdout_has("from nightly (debian12, debian13)");
    ran.stderr_has("debian13/amd64 has no other release of tiny");
}

#[test]
fn adding_distributions_to_a_project_keeps_its_baseline_and_gives_a_warning() {
    let library = Library::new();
    library.set("project.tiny.verify", "install = false");
    library.push("Add a function", "echo 'int tiny_more(void) { return 1; }' >>tiny.c");
    assert_eq!(library.release("")["targets"][0]["name"], serde_json::Value::Null);
    library.add_distributions("tiny", &TWO_DISTRIBUTIONS[..1]);
    library.push("Remove it", "sed -i /tiny_more/d tiny.c");
    library
        .run("release")
        .exits(1)
        .stderr_has("tiny_more")
        .stderr_has("get no more updates of tiny");
    library.run("release --accept-abi-break").ok();
    assert_eq!(published_releases(&library), ["top nightly 1918", "debian12 nightly 1919"]);
    library.change();
    assert!(!library.release("")["warnings"].to_string().contains("no more updates"));
}

/// The test does not download Ubuntu. The distribution has Ubuntu's name and bookworm's packages.
#[test]
fn debug_packages_for_ubuntu_are_ddebs() {
    let library = quick_library(&[("ubuntu2404", AMD64)]);
    let warnings = library.release("")["warnings"].to_string();
    assert!(warnings.contains("ubuntu2404 is noble, but"), "{warnings}");
    let index = library.read("state/apt/ubuntu2404/dists/nightly/main/binary-amd64/Packages");
    assert!(index.contains("libtiny1-dbgsym_1.0.0+1918-1~ubuntu2404_amd64.ddeb"), "{index}");
    assert_eq!(index.matches("Package-Type: ddeb").count(), 1);
    library.run("repo verify").ok();
}

#[test]
fn the_daemon_serves_each_targets_files_and_results() {
    let library = quick_library(&TWO_DISTRIBUTIONS);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    library.set("http", &format!("listen = '{address}'"));
    library.set("project.tiny.on.debian13", "build.run = ['sh build.sh', 'false']");
    let receiver = Receiver::start();
    library.append("config.toml", &format!("\n{}format = 'slack'\n", receiver.table()));
    let daemon = library.daemon();
    let get = |path: &str| library.sh(&format!("curl -fsS --noproxy '*' http://{address}{path}"));

    let built = library.json("build --target debian12 --out out");
    assert_eq!(outcomes(&built), ["debian12/amd64 verified"]);
    for package in list(&built["packages"]) {
        assert!(Path::new(text(&package["path"])).is_file());
    }
    assert!(library.read("out/debian12-amd64/build.log").contains("$ sh build.sh"));
    library
        .run("build --target arm64 --out out")
        .exits(2)
        .stderr_has("the targets are: debian12/amd64, debian13/amd64");

    library.run("release").exits(1).stderr_has("debian13/amd64 build    failed");
    assert!(
        get("/metrics").contains("target_failing{project=\"tiny\",target=\"debian13/amd64\"} 1")
    );
    assert!(get("/runs/1").contains("runs/1/log/debian13/amd64\""));
    assert!(get("/").contains("title=\"debian13/amd64: failed at build\""));
    assert!(get("/runs/1/log/debian13/amd64").contains("$ false"));
    let summary = "Targets: debian12/amd64 verified, debian13/amd64 failed at build";
    wait_until("the message arrives", || {
        receiver.events().iter().any(|event| event.to_string().contains(summary))
    });
    drop(daemon);

    library.edit("config.toml", ", 'false'", "");
    let _daemon = library.daemon();
    library.release("");
    assert!(get("/apt/debian13/dists/nightly/InRelease").contains("tiny 1.0.0+1918-1"));
    for path in ["apt", "apt/debian13"] {
        library.run(&format!("repo verify http://{address}/{path}")).ok();
    }
    assert!(get("/projects/tiny/releases/1918").contains("debian13/amd64"));
    assert!(get("/").contains(&format!("URIs: http://{address}/apt/debian13")));
}

#[test]
fn a_final_release_and_its_hotfix_upgrade_in_a_distribution_and_can_be_bisected() {
    let library = Library::for_targets(&[("debian12", "'amd64'")]);
    library.set("project.tiny.version", "prerelease = true");
    let report = library.release("--final");
    assert_eq!(report["packages"][0]["version"], "1.0.0-1~debian12");
    library.run("promote 1.0.0-1~debian12 --to stable").ok();
    library.run("repo snapshot first --channel stable").ok();

    library.cut_branch("lib", "main", "fix");
    library.set(MAINTENANCE, "channel = 'stable'");
    library.push_in("fix", "Add a remark", "echo '/* remark */' >>tiny.h");
    let hotfix = library.release(&format!("--branch {BRANCH}"));
    assert_eq!(hotfix["packages"][0]["version"], "1.0.0+1918.1-1~debian12");
    let upgrade = list(&hotfix["checks"]).iter().find(|check| check["name"] == "upgrade").unwrap();
    assert_eq!(upgrade["status"], "passed");

    let result =
        library.json("bisect --good first --bad stable -- '! grep remark /usr/include/tiny.h'");
    assert_eq!(result["changes"][0]["summary"], "Add a remark");
}
