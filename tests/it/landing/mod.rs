//! Where the build number is stored, and how a bump lands in each `commit.land` mode.

mod aside;
mod gitea;
mod review;
mod review_conflicts;
mod unreviewed;
mod versions;

use itertools::Itertools;

use crate::support::library::Library;

impl Library {
    /// Creates a project with these keys in its `commit` table. Its branch rejects bump commits
    /// unless `MERGING` is set.
    pub fn with_protected_branch(keys: &str) -> Self {
        let library = Self::quick();
        library.set("project.tiny.commit", keys);
        library.hook(
            "update",
            r#"[ "$1" != refs/heads/main ] || [ -n "$MERGING" ] ||
                ! git log --format=%B "$2..$3" | grep -q ^Debwright- ||
                { echo protected >&2; exit 1; }"#,
        );
        library
    }

    /// Creates a project without the gates that take most of a first release's time.
    pub fn quick() -> Self {
        let library = Self::new();
        library.set("project.tiny.verify", "install = false");
        library
    }

    fn switch_land_mode(&self, from: &str, to: &str) {
        self.edit("config.toml", &format!("land = '{from}'"), &format!("land = '{to}'"));
    }

    /// Returns the build numbers on a git repository's aside branch, in ascending order.
    fn reserved_numbers(&self, repository: &str) -> Vec<u64> {
        let format = "'%(trailers:key=Debwright-Version,valueonly)'";
        let log = format!("git -C {repository} log --format={format} debwright/tiny");
        let build = |version: &str| version.split(['+', '-']).nth(1).unwrap().parse().unwrap();
        self.sh(&log).split_whitespace().map(build).sorted().collect()
    }
}
