//! Mistakes in the tables of distributions and targets.

use crate::support::library::Library;

const TABLES: &str = "
[distribution.debian12]
suite = 'bookworm'
architectures = ['amd64', 'arm64']
";

fn with(text: &str) -> Library {
    let library = Library::new();
    library.set("project.tiny", "distributions = ['debian12']");
    library.append("config.toml", &format!("{TABLES}{text}\n"));
    library
}

#[test]
fn each_mistake_is_named_at_its_line() {
    for (text, words) in [
        ("[distribution.bookworm]\nsuite = 'bookworm'", "lower-case letters and then digits"),
        ("[distribution.arm64]\nsuite = 'bookworm'", "that is an architecture"),
        (
            "[distribution.debian13]\nsuite = 'trixie'\narchitectures = ['aarch64']",
            "Debian's names are",
        ),
        ("[distribution.debian13]\nsuite = 'trixie'\narchitectures = []", "name an architecture"),
        ("[distribution.debian13]\nsuite = 'Trixie'", "write \"trixie\" in lower case"),
        ("[project.tiny.on.arm64]\nbiuld.args = []", "unknown key `biuld`"),
        ("[project.tiny.on.debian13]", "matches none of the project's targets: debian12/amd64"),
        ("[project.tiny.on.arm64]\nbuild.agrs = []", "did you mean `args`"),
        ("[project.tiny.on.arm64]\nbuild.test = 'yes'", "true or false"),
        ("[project.tiny.on.arm64]\nbuild.args = ['-DX']", "no effect with `run`"),
        ("[project.tiny.on.arm64]\nchannel = 'arm'", "unknown key `channel`"),
        ("[project.tiny.on.arm64]\npackage.epoch = 1", "all targets share one version"),
        (
            "[project.tiny.on]\narm64.verify.abi = 'off'\ndebian12.verify.abi = 'warn'",
            "neither table is more specific",
        ),
        ("[project.tiny.root]\nsuite = 'bookworm'", "each distribution has its own roots"),
    ] {
        let library = with(text);
        let ran = library.run("status").exits(2).stderr_has(words);
        let line = ran.stderr.split("config.toml:").nth(1).unwrap().split(':').next().unwrap();
        let before = library.read("config.toml").lines().count() - text.lines().count();
        assert!(line.parse::<usize>().unwrap() > before, "{ran}");
        assert_eq!(ran.stderr.matches(words).count(), 1, "{ran}");
    }
}

#[test]
fn the_narrowest_table_settles_a_clash() {
    let on = "[project.tiny.on]\narm64.verify.abi = 'off'\ndebian12.verify.abi = 'warn'\n'debian12/arm64'.verify.abi = 'block'";
    with(on).run("status").ok();
}

#[test]
fn keys_that_need_distributions_say_so() {
    let library = Library::new();
    library.set("project.tiny.build", "packages = ['cmake']");
    library.set("project.tiny.root", "suite = 'bookworm'");
    library.run("status").exits(2).stderr_has("a `root` table has its own list");
    library.set("project.tiny", "distributions = ['debian12']");
    library.run("status").exits(2).stderr_has("there is no [distribution.debian12] table");
}

#[test]
fn a_wrong_name_in_the_list_is_the_only_problem() {
    let library = Library::new();
    library.set("project.tiny", "distributions = ['bookworm']");
    library.set("project.tiny.build", "packages = ['cmake']");
    let ran = library.run("status").exits(2).stderr_has("such as debian12");
    assert!(!ran.stderr.contains("`packages` needs"), "{ran}");
}
