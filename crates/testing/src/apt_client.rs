//! This machine's apt as a client of the repository.

use crate::{Ran, TestDir};

/// apt with its own config and state. It can update and download, but installs nothing.
pub struct AptClient<'a> {
    directory: &'a TestDir,
    /// The absolute path of the client's files. Downloads go into its subdirectory `downloads`.
    root: String,
}

impl<'a> AptClient<'a> {
    /// Sets up a client in the subdirectory `name`. It trusts the repository's current keys.
    pub fn new(directory: &'a TestDir, name: &str, url: &str, channels: &str) -> Self {
        let root = directory.path(name).display().to_string();
        directory.sh(&format!(
            "mkdir -p {name}/{{etc/apt/{{apt.conf,preferences}}.d,var/lib/apt/lists,var/cache/apt}}
             mkdir -p {name}/downloads; touch {name}/status; cp apt/key.asc {name}/key.asc"
        ));
        directory.write(
            &format!("{name}/apt.conf"),
            format!(
                r#"Dir "{root}/"; Dir::State::status "{root}/status"; APT::Sandbox::User "root";
                   Acquire::Retries "0"; APT::Update::Error-Mode "any";"#
            ),
        );
        directory.write(
            &format!("{name}/etc/apt/sources.list.d/test.sources"),
            format!(
                "Types: deb\nURIs: {url}\nSuites: {channels}\nComponents: main\n\
                 Signed-By: {root}/key.asc\n"
            ),
        );
        Self { directory, root }
    }

    /// Sets up a client that reads `nightly` from the repository's directory.
    pub fn on_disk(directory: &'a TestDir, name: &str) -> Self {
        let url = format!("copy:{}", directory.path("apt").display());
        Self::new(directory, name, &url, "nightly")
    }

    /// Runs a script in the download directory, with apt set to this client's config.
    pub fn sh(&self, script: &str) -> Ran {
        let root = &self.root;
        self.directory
            .try_sh(&format!("cd {root}/downloads; export APT_CONFIG=$PWD/../apt.conf\n{script}"))
    }

    /// Updates the package lists, downloads these packages, and returns the names of their files.
    #[track_caller]
    pub fn fetch(&self, packages: &str) -> String {
        let script =
            format!("rm -f *.deb; (apt-get update; apt-get download {packages}) >&2; echo *");
        assert_apt_is_quiet(self.sh(&script)).stdout.trim().to_owned()
    }
}

/// Asserts that a script succeeded, and that apt printed no error, warning or notice.
#[track_caller]
pub fn assert_apt_is_quiet(ran: Ran) -> Ran {
    const COMPLAINTS: [&str; 6] = ["W:", "N:", "E:", "Err:", "Warning:", "Notice:"];
    let ran = ran.ok();
    for line in ran.stdout.lines().chain(ran.stderr.lines()) {
        assert!(!COMPLAINTS.iter().any(|prefix| line.starts_with(prefix)), "{ran}");
    }
    ran
}
