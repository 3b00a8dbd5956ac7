//! Mistakes in a project's `package` table.

use crate::fixture::ConfigFile;

const PACKAGE_TABLE: &str = r#"[project.gpu.package]
maintainer = "GPU Team <gpu@example.com>"
description = "Interface to the example GPU\nIt talks to the kernel driver.""#;

#[test]
fn an_invalid_value_is_reported_at_its_line() {
    for (line, message) in [
        ("compression = 'lz4'", "not one of: xz, zstd, gzip"),
        ("compression = 'xz:10'", "0 to 9"),
        ("prefix = 'opt/gpu'", "not a valid prefix"),
        ("depends = ['aa, bb']", "not a package relation"),
        ("depends = ['aa (> 1)']", "not a package relation"),
        ("provides = ['aa (>= 1)']", "only exact versions"),
        ("breaks = ['aa | bb']", "no alternatives"),
        ("name = 'tools'", "requires `split = false`"),
        ("packages.Lib_X.section = 'x'", "not a Debian package name"),
        ("modes = { 'usr/**' = 'rwx' }", "not an octal mode"),
        ("homepage = 'example.com'", "not a URL"),
        ("license_file = '../LICENSE'", "not a path inside"),
        ("scripts.install = 'x'", "not one of: preinst"),
    ] {
        let error = ConfigFile::new(format!("{PACKAGE_TABLE}\n{line}\n")).fails_with(message);
        assert!(error.contains("config.toml:4:"), "{error}");
    }
}
