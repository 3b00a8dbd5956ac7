//! Invalid values, names and syntax anywhere in the config.

use crate::fixture::{CONFIG, ConfigFile};

#[test]
fn each_invalid_value_is_explained_without_quoting_a_secret() {
    for (from, to, message) in [
        ("\"1.0.0\"", "\"1.2_3\"", "not a base version"),
        ("\"1.0.0\"", "\"\"", "no base version"),
        ("\"1.0.0\"", "{ macros = [\"A\", \"B\"] }", "three macros"),
        ("\"1.0.0\"", "\"1.0.0\"\nstep = 0", "config.toml:13"),
        ("\"1.0.0\"", "\"1.0.0\"\nrevision_macro = \"TINY_BUILD\"", "two parts"),
        ("macro = \"TINY_BUILD\"", "", "needs the key `macro`"),
        ("[project.tiny]", "[project.\"../up\"]", "not a valid project name"),
        ("[project.tiny]", "[project.\"-rf\"]", "not a valid project name"),
        ("[project.tiny]", "[project.\"kite.lock\"]", "must not end in \".\" or \".lock\""),
        ("[project.tiny]", "[project.\"a..b\"]", "must not contain \"..\""),
        (
            "state_dir",
            "parallel_builds = \"2\"\nstate_dir",
            "a whole number from 1 to 65535, without quotes",
        ),
        ("state_dir", "parallel_builds = 0\nstate_dir", "a whole number from 1 to 65535\n"),
        ("state_dir", "apt.keep = -1\nstate_dir", "a whole number from 1 to"),
        ("macro =", "step = 1.5\nmacro =", "a whole number from 1 up"),
        ("maintainer =", "epoch = \"1\"\nmaintainer =", "a whole number from 0 to"),
        ("run = [", "network = \"yes\"\nrun = [", "true or false, without quotes"),
        ("[project.tiny]", "[project.tiny]\nchannel = \"a/../b\"", "not a valid channel name"),
        ("[project.tiny]", "[project.tiny]\nschedule = \"0 0 30 2 *\"", "never"),
        (
            "[project.tiny]",
            "[project.tiny]\ncommit.message = \"To {nwe}\"",
            "unknown placeholder {nwe}",
        ),
        ("[project.tiny]", "[project.tiny]\ncommit.author = \"nobody\"", "Name <"),
        ("\"main\"", "\"--upload-pack=x\"", "not a valid branch name"),
        ("\"main\"", "\"a:b\"", "not a valid branch name"),
        ("\"lib.git\"", "\"--upload-pack=x\"", "not a git URL"),
        ("\"versions.hpp\"", "\"../versions.hpp\"", "inside the repository"),
        ("run = [", "args = [\"x\"]\nrun = [", "config.toml:15:8: `args` has no effect"),
        ("run = [", "timeout = \"soon\"\nrun = [", "not a duration"),
        ("\"state\"", "\"state", "config.toml:1"),
        ("= \"main", "=\u{a0}\"main", "U+00A0"),
        ("[project.tiny]", "apt.signing_keys = \"dummy-key\"\n[project.tiny]", "must be a list"),
        ("[project.tiny]", "apt.signing_keys = [\"dummy-key\"]\n[project.tiny]", "must be a table"),
    ] {
        let error = ConfigFile::new(CONFIG.replacen(from, to, 1)).fails_with(message);
        assert!(!error.contains("dummy-key"), "{error}");
    }
}

#[test]
fn a_file_that_is_not_utf_8_is_refused_at_the_first_invalid_byte() {
    ConfigFile::new(b"# caf\xe9\n").fails_with("config.toml:1:6: this is not UTF-8");
}
