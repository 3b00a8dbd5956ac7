//! Reads an autotools project's `configure.ac` and `Makefile.am` files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_git::LocalClone;

use super::facts::{BuildFacts, regex};
use super::limits;

/// Patterns for the names of autoconf macros, each with the packages that those macros require.
const MACROS: [(&str, &[&str]); 7] = [
    ("AM_INIT_AUTOMAKE", &["automake"]),
    ("LT_INIT|A[CM]_PROG_LIBTOOL", &["libtool"]),
    ("PKG_[A-Z_]+", &["pkg-config"]),
    ("AM_GNU_GETTEXT", &["autopoint", "gettext"]),
    ("A[CM]_PROG_LEX", &["flex"]),
    ("AC_PROG_YACC", &["bison"]),
    ("GTK_DOC_CHECK", &["gtk-doc-tools"]),
];

pub fn read(clone: &LocalClone, dir: &Path) -> Result<BuildFacts> {
    let mut facts = BuildFacts::default();
    let text = limits::read(clone, &dir.join("configure.ac"))?
        + &limits::read(clone, &dir.join("configure.in"))?;
    // Remove the comments.
    let text = regex(r"(?m)(^\s*#|\bdnl\b).*").replace_all(&text, "");
    if !text.is_empty() {
        facts.tools.insert("autoconf");
    }
    for (name, packages) in MACROS {
        if regex(&format!(r"(?m)^\s*({name})\b")).is_match(&text) {
            facts.tools.extend(packages);
        }
    }

    let concatenate_files = |suffix: &str| -> String {
        clone
            .files
            .iter()
            .filter(|file| file.starts_with(dir) && file.to_string_lossy().ends_with(suffix))
            .map(|file| clone.text(file) + "\n")
            .collect()
    };
    let own_macros = concatenate_files(".m4") + &text;
    let definition = regex(r"AC_DEFUN\w*\(\s*\[?(\w+)");
    let defined: BTreeSet<_> =
        definition.captures_iter(&own_macros).map(|captures| captures[1].to_owned()).collect();
    if regex(r"\bAX_[A-Z0-9_]+").find_iter(&text).any(|name| !defined.contains(name.as_str())) {
        facts.tools.insert("autoconf-archive");
    }

    // An indented check is usually conditional, and a check with more arguments handles a missing
    // module itself. Neither is a firm requirement.
    let required_modules = regex(r"(?m)^PKG_CHECK_MODULES\([^,]+,\s*\[?([^,\])]+)\]?\s*\)");
    for captures in required_modules.captures_iter(&text) {
        facts.require_modules(&captures[1]);
    }
    let disables_shared =
        regex(r"LT_INIT\([^)]*disable-shared|AC_DISABLE_SHARED|AC_ENABLE_SHARED\(\[?no");
    if disables_shared.is_match(&text) {
        facts.args.push("--enable-shared".to_owned());
    }

    let makefiles = concatenate_files("Makefile.am");
    if makefiles.contains("info_TEXINFOS") {
        facts.tools.insert("texinfo");
    }
    facts.has_tests = regex(r"(?m)^TESTS\s*\+?=").is_match(&makefiles);
    Ok(facts)
}
