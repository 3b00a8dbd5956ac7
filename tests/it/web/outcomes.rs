//! What the pages show after failures, promotions and rollbacks.

use super::Site;
use crate::support::library::Library;

const RENAME: &str = "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h";

#[test]
fn a_failure_shows_its_first_error_and_stays_until_a_release_succeeds() {
    let site = Site::new();
    site.release("");
    site.block_builds();
    site.unblock_builds();
    site.reload();
    site.write("lib/broken.c", "int broken(void) { return missing; }\n");
    site.push(
        "Break the build",
        "echo 'cc -c broken.c || { seq -f \"a.c:%g: warning: unused\" 9000; false; }' >>build.sh",
    );
    site.run("release").exits(1).stderr_has("broken.c:1:27: error:");
    site.json("promote 1918 --to stable");
    site.get("/", &[])
        .body_has("Failed in build")
        .body_has("broken.c:1:27: error:")
        .body_has("<title>1 failed");
    let page = site.get("/runs/2", &[]).text();
    assert!(page.find("broken.c:1:27: error:").unwrap() < page.find("warning: unused").unwrap());

    site.block_builds();
    let mut retry = site.library.start("retry", "release");
    site.wait_for_log(2, "the build is blocked", 2);
    site.get("/", &[]).body_has("Failed in build").body_has("<title>1 failed, 1 running");
    site.unblock_builds();
    retry.wait();
    site.push("Fix the build", "sed -i '$d' build.sh");
    site.release("");
    site.get("/", &[]).body_lacks("Failed in");
}

#[test]
fn a_failed_abi_gate_suggests_a_command_that_works() {
    let site = Site::new();
    let suggested_command = |path| {
        let page = site.get(path, &[]).text();
        let (_, rest) = page.split_once("If the break is intended, <code>debwright ").unwrap();
        rest.split_once('<').unwrap().0.to_owned()
    };
    site.release("");
    site.json("promote 1918 --to stable");
    site.push("Rename", RENAME);
    site.run("release").exits(1);
    site.get("/runs/3", &[]).body_has("Unreleased.").body_lacks("will resume this run");
    assert_eq!(
        site.get("/projects/tiny/releases/1919", &[]).has_status(303).header("location"),
        "../../../runs/3"
    );
    site.run(&suggested_command("/runs/3")).ok();
    site.get("/runs/3", &[]).body_lacks("Unreleased.").body_lacks("If the break is intended");

    site.set("project.tiny.verify", "abi = 'warn'");
    site.reload();
    site.push(
        "Rename again",
        "sed -i s/tiny_number/tiny_count/ tiny.c tiny.h; echo 'int more;' >>tiny.c",
    );
    site.release("");
    site.json("promote 1920 --to stable");
    site.push("Remove", "sed -i '$d' tiny.c");
    site.release("");
    site.edit("config.toml", "abi = 'warn'", "");
    site.reload();
    site.run("promote 1921 --to stable").exits(1);
    let page = site.get("/", &[]).body_has("promotion failed").body_has("The promotion of ");
    page.body_lacks("Failed in").body_lacks("1 failed");
    site.run("status").stdout_has("failed promote");
    assert_eq!(site.json(&suggested_command("/"))["outcome"], "promoted");
}

#[test]
fn a_withdrawn_release_is_marked_on_every_page() {
    let site = Site::new();
    site.release("");
    site.release("--force");
    let command = site.json("rollback")["downgrade_command"].as_str().unwrap().to_owned();
    let notice = "1.0.0+1919-1</a> was withdrawn from nightly";
    for path in ["/", "/projects/tiny", "/runs/2", "/projects/tiny/releases/1.0.0+1919-1"] {
        site.get(path, &[])
            .has_status(200)
            .body_has(notice)
            .body_has(&command)
            .body_lacks(" download>");
    }
    let news = "New in <a class=\"version\" href=\"./projects/tiny/releases/1.0.0+1918-1\"";
    site.get("/", &[]).body_has(news);
    let release = site.get("/api/v1/projects/tiny/releases/1919", &[]).json();
    assert!(release["withdrawn"] == true && release["channels"][0]["downgrade_command"] == command);

    site.release("--force");
    site.get("/", &[]).body_lacks(notice);
    site.get("/runs/2", &[]).body_has("with their next upgrade").body_lacks(&command);
}

#[test]
fn an_old_release_in_stable_has_its_packages_and_its_own_install_command() {
    let library = Library::new();
    library.set("apt", "keep = 1");
    let site = Site::start(library, "");
    site.release("");
    site.json("promote 1918 --to stable");
    site.push("Raise the SONAME", "sed -i s/so.1/so.2/g build.sh");
    site.release("");
    assert!(!site.path("state/runs/1").exists());

    let front_page = site.get("/", &[]).text();
    let (nightly, stable) = front_page.split_once("Install from stable").unwrap();
    assert!(
        nightly.contains("apt install libtiny2\n") && stable.contains("apt install libtiny1\n")
    );
    let file = format!("libtiny1_1.0.0+1918-1_{}.deb", site.sh("dpkg --print-architecture"));
    let address = format!("/projects/tiny/releases/1.0.0+1918-1/packages/{file}");
    for path in ["/runs/1", "/projects/tiny/releases/1918"] {
        site.get(path, &[]).body_has(&address).body_lacks("no longer kept");
    }
    assert!(site.get(&address, &[]).has_status(200).bytes.starts_with(b"!<arch>"));
    let diff = site.get("/api/v1/diff?from=1.0.0+1918-1&to=nightly", &[]).has_status(200).json();
    assert_eq!(diff, site.json("diff 1918 nightly"));
    assert_eq!(site.get("/api/v1/find?text=soname", &[]).json(), site.json("find soname"));
    site.get("/api/v1/diff?from=7&to=nightly", &[]).has_status(404);
    site.get("/api/v1/find?q=soname", &[]).has_status(400).body_has("project, text");
}

#[test]
fn common_variants_of_urls_are_served_or_redirected() {
    let site = Site::new();
    site.get("/apt/", &[]).has_status(200).body_has("Nothing is published yet");
    site.release("");
    site.get("/apt/", &[]).has_status(200).body_has("Suites: nightly");
    for path in ["/runs?utm_source=x", "/runs?project=", "/runs/1?from=mail", "/find", "/diff"] {
        site.get(path, &[]).has_status(200);
    }
    for (path, location) in [
        ("/apt", "./apt/"),
        ("/runs/?project=tiny", "../runs?project=tiny"),
        ("/runs/1/", "../../runs/1"),
        ("/projects/tiny/releases", "../../projects/tiny"),
    ] {
        assert_eq!(site.get(path, &[]).has_status(307).header("location"), location);
    }
    site.get("/runs?before=x", &[]).has_status(400).body_has("before cannot be");
    site.get("/projects/other", &[]).has_status(404);
    site.get("/find?text=<script>", &[]).has_status(200).body_lacks("<script>");
}

#[test]
fn lists_stay_small_with_many_symbols_and_many_projects() {
    let library = Library::new();
    library.release("");
    library.push("Export much", "seq -f 'int tiny_%g;' 50000 >>tiny.c");
    library.release("");
    for number in 1..100 {
        library.append("config.toml", &format!("[project.idle{number}]\n"));
    }
    library.push("Break the build", "sed -i '1a false' build.sh");
    library.run("release tiny").exits(1);
    let site = Site::start(library, "");
    for path in
        ["/", "/api/v1/projects", "/api/v1/runs", "/api/v1/diff?project=tiny&from=1918&to=1919"]
    {
        assert!(site.get(path, &[]).has_status(200).bytes.len() < 100_000, "{path}");
    }
    let abi = site.get("/api/v1/runs", &[]).json()["runs"][1]["abi"][0].take();
    assert_eq!(abi["more_added"], 49_900);
    assert_eq!(site.wait_for_end(2)["abi"][0]["added"].as_array().unwrap().len(), 50_000);
    let front_page = site.get("/", &[]).text();
    assert!(front_page.find("project:tiny").unwrap() < front_page.find("project:idle1").unwrap());
}
