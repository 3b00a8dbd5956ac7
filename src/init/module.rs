//! Recognises a repository that is the source of a DKMS module.

use std::path::Path;

use debwright_git::LocalClone;

use super::facts::regex;

/// Returns the module's name, if `dkms.conf` is at the top and the top directory builds a module.
pub fn name(clone: &LocalClone) -> Option<String> {
    let builds_module = |file: &&str| regex(r"(?m)^\s*obj-").is_match(&clone.text(Path::new(file)));
    ["Kbuild", "Makefile"].into_iter().find(builds_module)?;
    let config = clone.text(Path::new("dkms.conf"));
    let name = regex(r#"(?m)^\s*PACKAGE_NAME=["']?([A-Za-z0-9][A-Za-z0-9._+-]*)["']?\s*$"#);
    Some(name.captures(&config)?[1].to_owned())
}

/// Returns a value for `build.run` that stages the source under the release's version.
pub fn staging_commands(name: &str) -> String {
    // DKMS allows no epoch, because a colon in a directory's name breaks make.
    format!(
        r#"['''
version=${{DEBWRIGHT_VERSION#*:}}
module=$DESTDIR/usr/src/{name}-$version
mkdir -p "$module"
find . -mindepth 1 -maxdepth 1 ! -name '.*' -exec cp -r -t "$module" {{}} +
sed -i "s/^\s*PACKAGE_VERSION=.*/PACKAGE_VERSION=\"$version\"/" "$module/dkms.conf"
''']"#
    )
}
