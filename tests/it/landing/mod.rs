//! Where the number lives, and how its bump reaches the branch, or does not.

mod aside;
mod gitea;
mod numbers;
mod review;
mod review_conflicts;
mod unreviewed;

use crate::support::library::Library;

impl Library {
    /// With these keys in its `commit` table, and a branch that takes no bump.
    pub fn landing(keys: &str) -> Self {
        let lib = Self::quick();
        lib.set("project.tiny.commit", keys);
        lib.hook(
            "update",
            r#"[ "$1" != refs/heads/main ] || [ -n "$MERGING" ] ||
                ! git log --format=%B "$2..$3" | grep -q ^Debwright- || { echo protected >&2; exit 1; }"#,
        );
        lib
    }

    /// Without the gates that take most of a first release's time.
    pub fn quick() -> Self {
        let lib = Self::new();
        lib.set("project.tiny.verify", "install = false");
        lib
    }

    fn land(&self, from: &str, to: &str) {
        self.edit("config.toml", &format!("land = '{from}'"), &format!("land = '{to}'"));
    }

    /// The build numbers on a repository's aside branch, the oldest first.
    fn reserved(&self, repository: &str) -> Vec<u64> {
        let format = "'%(trailers:key=Debwright-Version,valueonly)'";
        let log = format!("git -C {repository} log --format={format} debwright/tiny");
        let build = |version: &str| version.split(['+', '-']).nth(1).unwrap().parse().unwrap();
        let mut numbers = Vec::from_iter(self.sh(&log).split_whitespace().map(build));
        numbers.sort();
        numbers
    }
}
