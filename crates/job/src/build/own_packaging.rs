//! The shell lines that run a project's own packaging. They leave the packages in the staging
//! directory.

use debwright_model::Architecture;

/// The files that debwright prepares for these lines, in the work directory.
pub(crate) const CPACK_SCRIPT: (&str, &str) = ("cpack.sh", include_str!("scripts/cpack.sh"));
pub(crate) const CHANGELOG: &str = "changelog.gz";
pub(crate) const DATABASE: &str = "dpkg";

pub(super) const CPACK: &str = "sh \"$DESTDIR/../cpack.sh\"";

/// The changelog has got the release's entry, but the version that `git describe` gives the build
/// must not end in `-dirty`.
const HIDE_CHANGELOG: &str =
    "git update-index --assume-unchanged debian/changelog 2>/dev/null || :";

const DATABASE_OPTION: &str = "${DPKG_ADMINDIR:+--admindir=\"$DPKG_ADMINDIR\"}";

const COLLECT_PACKAGES: &str = "for file in $(cut -d' ' -f1 debian/files); do \
    case $file in *.deb | *.ddeb) mv \"../$file\" \"$DESTDIR\";; esac; done";

/// Returns the lines that fail if the packaging cannot start.
pub(super) fn debian_checks(cross: Option<&Architecture>) -> Vec<String> {
    let check = format!("dpkg-checkbuilddeps {DATABASE_OPTION}{}", cross_options(cross));
    vec![HIDE_CHANGELOG.to_owned(), check]
}

/// Returns the lines that build the packages. `test` is the value of `build.test`.
///
/// The sandbox ignores changes of ownership, so fakeroot has to record them even for its root user.
pub(super) fn debian_build(cross: Option<&Architecture>, test: Option<bool>) -> Vec<String> {
    let skips_tests = test.map_or(cross.is_some(), |test| !test);
    let options =
        if skips_tests { "DEB_BUILD_OPTIONS=\"nocheck $DEB_BUILD_OPTIONS\" " } else { "" };
    let build = format!(
        "unset DESTDIR PREFIX LIBDIR; {options}dpkg-buildpackage --build=binary --no-sign \
         --no-check-builddeps --root-command=fakeroot -J\"$DEBWRIGHT_JOBS\" {DATABASE_OPTION}{}",
        cross_options(cross)
    );
    vec![build, COLLECT_PACKAGES.to_owned()]
}

fn cross_options(cross: Option<&Architecture>) -> String {
    cross.map(|target| format!(" -a{} -Pcross,nocheck", target.name)).unwrap_or_default()
}
