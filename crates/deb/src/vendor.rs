//! What differs between Debian and Ubuntu: mirrors, keyring and debug packages.

use debwright_model::{Architecture, DistributionName};

/// The usual name of each suite's distribution.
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

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Vendor {
    #[default]
    Debian,
    Ubuntu,
}

impl Vendor {
    pub fn of(name: &DistributionName, suite: &str) -> Self {
        let usual = SUITES.iter().find(|row| row.0 == suite).map_or("", |row| row.1);
        let is_ubuntu = [name.as_str(), usual].iter().any(|name| name.starts_with("ubuntu"));
        if is_ubuntu { Self::Ubuntu } else { Self::Debian }
    }

    /// The suite that a distribution's name stands for, where that is known.
    pub fn usual_suite(name: &DistributionName) -> Option<&'static str> {
        SUITES.iter().find(|row| row.1 == name.as_str()).map(|row| row.0)
    }

    /// The name of its file in `/usr/share/keyrings`, less `.gpg`, and of Debian's package with it.
    pub fn keyring(self) -> (&'static str, &'static str) {
        match self {
            Self::Debian => ("debian-archive-keyring", "debian-archive-keyring"),
            Self::Ubuntu => ("ubuntu-archive-keyring", "ubuntu-keyring"),
        }
    }

    /// The lines of `sources.list` for one architecture: the release and its updates.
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
        assert!(sources("arm64").iter().all(|it| it.contains("ports.ubuntu.com/ubuntu-ports ")));
    }
}
