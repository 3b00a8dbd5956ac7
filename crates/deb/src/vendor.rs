//! The differences between Debian and Ubuntu: mirrors, keyring and debug packages.

use std::path::Path;

use debwright_base::fs;
use debwright_model::config::root::PackageSpec;
use debwright_model::{Architecture, DistributionName};

/// Each known suite, and the usual name of its distribution.
const SUITES: [(&str, &str); 10] = [
    ("bullseye", "debian11"),
    ("bookworm", "debian12"),
    ("trixie", "debian13"),
    ("forky", "debian14"),
    ("bionic", "ubuntu1804"),
    ("focal", "ubuntu2004"),
    ("jammy", "ubuntu2204"),
    ("noble", "ubuntu2404"),
    ("questing", "ubuntu2510"),
    ("resolute", "ubuntu2604"),
];

/// The publisher of a distribution.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Vendor {
    #[default]
    Debian,
    Ubuntu,
}

impl Vendor {
    /// Returns the vendor of the system whose top directory is `system`.
    pub fn of_system(system: &Path) -> Self {
        let release = fs::read_lossy(&system.join("usr/lib/os-release")).unwrap_or_default();
        if release.lines().any(|line| line == "ID=ubuntu") { Self::Ubuntu } else { Self::Debian }
    }

    /// Returns the package that follows the headers of the usual kernel, if there is such a kernel.
    pub fn kernel_headers(self, architecture: &Architecture) -> Option<PackageSpec> {
        let flavour = match (self, architecture.name) {
            (Self::Ubuntu, _) => "generic",
            (_, "i386") => "686-pae",
            (_, "armhf") => "armmp",
            (_, "ppc64el") => "powerpc64le",
            (_, name @ ("amd64" | "arm64" | "loong64" | "riscv64" | "s390x")) => name,
            _ => return None,
        };
        format!("linux-headers-{flavour}").parse().ok()
    }

    /// Determines the vendor from a distribution's name or its suite.
    pub fn of(name: &DistributionName, suite: &str) -> Self {
        let usual_name =
            SUITES.iter().find(|(known, _)| *known == suite).map_or("", |(_, name)| name);
        let is_ubuntu = [name.as_str(), usual_name].iter().any(|name| name.starts_with("ubuntu"));
        if is_ubuntu { Self::Ubuntu } else { Self::Debian }
    }

    /// Returns the suite that a distribution's name stands for, if that is known.
    pub fn usual_suite(name: &DistributionName) -> Option<&'static str> {
        SUITES.iter().find(|(_, known)| *known == name.as_str()).map(|(suite, _)| *suite)
    }

    /// Returns the keyring's name in `/usr/share/keyrings` without `.gpg`, and the name of the
    /// Debian package that contains it.
    pub fn keyring(self) -> (&'static str, &'static str) {
        match self {
            Self::Debian => ("debian-archive-keyring", "debian-archive-keyring"),
            Self::Ubuntu => ("ubuntu-archive-keyring", "ubuntu-keyring"),
        }
    }

    /// Returns the lines of `sources.list` for one architecture: the release and its updates.
    pub fn sources(self, suite: &str, architecture: &Architecture) -> Vec<String> {
        let (archive, security, components) = match (self, architecture.name) {
            (Self::Debian, _) => {
                ("deb.debian.org/debian", "deb.debian.org/debian-security", "main")
            }
            (Self::Ubuntu, "amd64" | "i386") => {
                ("archive.ubuntu.com/ubuntu", "security.ubuntu.com/ubuntu", "main universe")
            }
            (Self::Ubuntu, _) => {
                ("ports.ubuntu.com/ubuntu-ports", "ports.ubuntu.com/ubuntu-ports", "main universe")
            }
        };
        let pockets = [(archive, ""), (archive, "-updates"), (security, "-security")];
        let count = if ["sid", "unstable"].contains(&suite) { 1 } else { pockets.len() };
        let line = |(mirror, pocket): &(&str, &str)| {
            format!("deb [arch={}] http://{mirror} {suite}{pocket} {components}", architecture.name)
        };
        pockets[..count].iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ubuntu_serves_arm64_from_its_ports() {
        let vendor = Vendor::of(&"lts24".parse().unwrap(), "noble");
        let sources = |name| vendor.sources("noble", Architecture::named(name).unwrap());
        assert_eq!(
            sources("amd64"),
            [
                "deb [arch=amd64] http://archive.ubuntu.com/ubuntu noble main universe",
                "deb [arch=amd64] http://archive.ubuntu.com/ubuntu noble-updates main universe",
                "deb [arch=amd64] http://security.ubuntu.com/ubuntu noble-security main universe",
            ]
        );
        assert!(
            sources("arm64").iter().all(|line| line.contains("ports.ubuntu.com/ubuntu-ports "))
        );
    }
}
