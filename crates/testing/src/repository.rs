//! Writes configs and packages, and lists the files of the repository in `apt`.

use crate::TestDir;

/// Writes a config whose repository is in `apt`. `settings` continue the `[apt]` table, which is
/// the last table.
pub fn write_config(directory: &TestDir, settings: &str) {
    let config = format!("state_dir = 'state'\n[apt]\ndir = 'apt'\n{settings}\n");
    directory.write("config.toml", config);
}

/// Builds `<name>_<version>.deb` with dpkg-deb, and returns that file name.
///
/// The package has the extra control `fields`, and is `Architecture: all` unless they say
/// otherwise. It installs its version as `/usr/share/<name>/version`.
pub fn build_deb(directory: &TestDir, name: &str, version: &str, fields: &str) -> String {
    let architecture = if fields.contains("Architecture") { "" } else { "Architecture: all\n" };
    let tree = format!("trees/{name}");
    let file = format!("{name}_{version}.deb");
    directory.write(
        &format!("{tree}/DEBIAN/control"),
        format!(
            "Package: {name}\nVersion: {version}\n{architecture}\
             Maintainer: Team <team@example.com>\nDescription: sample\n{fields}\n"
        ),
    );
    directory.write(&format!("{tree}/usr/share/{name}/version"), version);
    directory.sh(&format!("dpkg-deb --nocheck -Zgzip -b {tree} '{file}'"));
    file
}

/// Lists every file of the repository with its hash.
pub fn snapshot(directory: &TestDir) -> String {
    directory.sh("find apt -type f ! -name .sync-stamp | sort | xargs sha256sum")
}

/// Lists the names of the pool's files on one line, without the keyring package.
pub fn pool_files(directory: &TestDir) -> String {
    directory.sh("find apt/pool -type f ! -name '*-keyring_*' -printf '%f\\n' | sort -V | xargs")
}
