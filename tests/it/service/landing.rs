//! Each value of `commit.land`, and the build of a pull request, under the installed unit.

use super::machine::Machine;
use crate::support::wait_until;

#[test]
fn the_service_lands_locally_aside_and_through_a_review_and_builds_a_ref() {
    let machine = Machine::with_package();
    let library = &machine.library;
    machine.serve_from_state_directory();
    let git = |arguments: &str| {
        let command = format!("git -C /var/lib/debwright/lib.git {arguments}");
        machine.as_user("debwright", &command).ok().stdout.trim().to_owned()
    };
    library.set("project.tiny.commit", "land = 'local'");
    machine.reload();
    assert_eq!(machine.json("release")["version"], "1.0.0+1918-1");
    assert_eq!(git("for-each-ref --format='%(refname)'"), "refs/heads/main");

    library.edit("config.toml", "'local'", "'aside'");
    machine.reload();
    assert_eq!(machine.json("release --force")["commit"], git("rev-parse debwright/tiny"));

    let review = "'review'\nreview_ref = 'refs/heads/bump'\n\
                  review_command = 'echo https://example.com/$DEBWRIGHT_PROJECT'";
    library.edit("config.toml", "'aside'", review);
    machine.reload();
    assert_eq!(machine.json("release --force")["review"]["url"], "https://example.com/tiny");
    assert_eq!(
        machine.json("build --ref bump --out /tmp/out")["source_commit"],
        git("rev-parse bump")
    );
    machine.sh("ls /tmp/out/libtiny1_*~local_*.deb; systemctl restart debwright");
    git("update-ref refs/heads/main bump");
    wait_until("run 3 is released", || machine.json("show 3")["outcome"] == "released");
    assert_eq!(git("rev-parse tiny/1.0.0+1920^{}"), git("rev-parse main"));
}
