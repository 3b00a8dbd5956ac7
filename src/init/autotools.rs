//! What `configure.ac` and the `Makefile.am` files tell.

use std::path::Path;

use debwright_git::LocalClone;

use super::reading::{Reading, regex};

/// A macro, and the packages that it takes.
const MACROS: [(&str, &[&str]); 7] = [
    ("AM_INIT_AUTOMAKE", &["automake"]),
    ("LT_INIT|A[CM]_PROG_LIBTOOL", &["libtool"]),
    ("PKG_[A-Z_]+", &["pkg-config"]),
    ("AM_GNU_GETTEXT", &["autopoint", "gettext"]),
    ("A[CM]_PROG_LEX", &["flex"]),
    ("AC_PROG_YACC", &["bison"]),
    ("GTK_DOC_CHECK", &["gtk-doc-tools"]),
];

pub fn read(clone: &LocalClone, dir: &Path) -> Reading {
    let mut reading = Reading::default();
    let text = ["configure.ac", "configure.in"].map(|file| clone.text(&dir.join(file))).concat();
    let text = regex(r"(?m)(^\s*#|\bdnl\b).*").replace_all(&text, "");
    if !text.is_empty() {
        reading.tools.insert("autoconf");
    }
    for (name, packages) in MACROS {
        if regex(&format!(r"(?m)^\s*({name})\b")).is_match(&text) {
            reading.tools.extend(packages);
        }
    }
    let files = |end: &str| {
        let found = clone
            .files
            .iter()
            .filter(|it| it.starts_with(dir) && it.to_string_lossy().ends_with(end));
        String::from_iter(found.map(|file| clone.text(file) + "\n"))
    };
    let own_macros = files(".m4") + &text;
    let is_own = |name: &str| regex(&format!(r"AC_DEFUN\w*\(\s*\[?{name}\b")).is_match(&own_macros);
    if regex(r"\bAX_[A-Z0-9_]+").find_iter(&text).any(|name| !is_own(name.as_str())) {
        reading.tools.insert("autoconf-archive");
    }
    // One that is indented is mostly under a condition, and one with more arguments goes on without.
    for found in
        regex(r"(?m)^PKG_CHECK_MODULES\([^,]+,\s*\[?([^,\])]+)\]?\s*\)").captures_iter(&text)
    {
        reading.require_modules(&found[1]);
    }
    if regex(r"LT_INIT\([^)]*disable-shared|AC_DISABLE_SHARED|AC_ENABLE_SHARED\(\[?no")
        .is_match(&text)
    {
        reading.args.push("--enable-shared".to_owned());
    }
    let makefiles = files("Makefile.am");
    if makefiles.contains("info_TEXINFOS") {
        reading.tools.insert("texinfo");
    }
    reading.has_tests = regex(r"(?m)^TESTS\s*\+?=").is_match(&makefiles);
    reading
}
