//! A project `gpu`, whose staging tree `stage` is packaged into the directory `out`.

use std::collections::BTreeMap;
use std::ops::Deref;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_deb::{Baseline, Limits, Packing, Request, UnpackedDependencies, Vendor};
use debwright_model::TargetName;
use debwright_model::config::Config;
use debwright_model::version::Version;
use debwright_sandbox::Settings;
use debwright_testing::TestDir;

const STAGING_FUNCTIONS: &str = include_str!("staging.sh");
const VERSION: &str = "1.0-1";

const PACKAGE_TABLE: &str = r#"[project.gpu.package]
maintainer = "GPU Team <gpu@example.com>"
description = "Interface to the example GPU\nIt talks to the kernel driver.""#;

pub struct Project(TestDir);

impl Deref for Project {
    type Target = TestDir;

    fn deref(&self) -> &TestDir {
        &self.0
    }
}

impl Project {
    /// Creates the project with these additional keys in its `package` table.
    pub fn new(keys: &str) -> Self {
        let project = Self(TestDir::default());
        project.configure(keys);
        project
            .write("LICENSE", "Copyright 2020 Example Ltd\n\nAnyone may use this for anything.\n");
        project
    }

    /// Replaces the additional keys of the `package` table.
    pub fn configure(&self, keys: &str) {
        self.write("config.toml", format!("state_dir = 'state'\n{PACKAGE_TABLE}\n{keys}\n"));
    }

    /// Returns the sorted names of the packages in `out`, separated by spaces.
    pub fn package_names(&self) -> String {
        self.sh("ls -A out | cut -d_ -f1 | sort | xargs")
    }

    /// Returns control fields of a package in `out`, as `dpkg-deb --field` prints them.
    pub fn package_field(&self, package: &str, field: &str) -> String {
        self.sh(&format!("dpkg-deb -f out/{package}_*.deb {field}"))
    }

    /// Lists a package's files and links, without the documents that every package has. The
    /// multiarch directory is shown as `LIB`.
    pub fn package_files(&self, package: &str) -> Vec<String> {
        let listing = self.stage(&format!(
            r#"dpkg-deb -c out/{package}_*.deb | sed -E '/^d/d; s|^[^.]*\./||'"; s|$LIB|LIB|""#
        ));
        let documents = ["/copyright", "/changelog.Debian.gz", "/lintian/"];
        let is_document = |line: &str| documents.iter().any(|document| line.contains(document));
        listing.lines().filter(|line| !is_document(line)).map(String::from).collect()
    }

    #[track_caller]
    pub fn assert_passes_lintian(&self) {
        self.sh("lintian --allow-root --fail-on error,warning out/*.deb");
    }

    /// Runs a script that can use the functions in `staging.sh`, and returns its output.
    #[track_caller]
    pub fn stage(&self, script: &str) -> String {
        self.sh(&format!("{STAGING_FUNCTIONS}{script}"))
    }

    /// Packages the staging tree as version 1.0-1, which must succeed.
    #[track_caller]
    pub fn pack(&self) -> Warnings {
        self.pack_version(VERSION)
    }

    #[track_caller]
    pub fn pack_version(&self, version: &str) -> Warnings {
        self.try_pack(version).unwrap()
    }

    /// Packages the staging tree as version 1.0-1, which must fail, but not with a usage error.
    #[track_caller]
    pub fn pack_error(&self) -> Failure {
        self.pack_version_error(VERSION)
    }

    #[track_caller]
    pub fn pack_version_error(&self, version: &str) -> Failure {
        let diagnostic = Diagnostic::of(&self.try_pack(version).unwrap_err());
        assert!(!diagnostic.kind.is_usage(), "{diagnostic:?}");
        Failure(diagnostic.to_text())
    }

    fn try_pack(&self, version: &str) -> Result<Warnings> {
        let version: Version = version.parse().unwrap();
        let config = Config::load(&self.path("config.toml")).unwrap();
        let project = config.project(None).unwrap();
        let tables = project.recipe.tables(config.directory(), &version).unwrap();
        let target = TargetName::default();
        let sandbox = Settings::new(&config, &project.name, &target, &project.build, None);

        let request = Request {
            project: &project.name,
            target: &target,
            vendor: Vendor::default(),
            config: &tables.package,
            staging: &self.path("stage"),
            out: &self.path("out"),
            source_directory: config.directory(),
            version: &version,
            time: "2000-01-01T00:00:00Z".parse().unwrap(),
            channel: &project.channel,
            changes: &[],
            system_directory: sandbox.environment.build_root(),
            dependencies: &UnpackedDependencies::default(),
            has_dependants: false,
            build_dirs: &[],
            staged_capabilities: &BTreeMap::new(),
            limits: Some(Limits { sandbox: &sandbox, timeout: project.build.timeout.0 }),
            stop: &Stop::default(),
        };
        let packed = Packing::new(&request)?.write(&Baseline::default())?;
        Ok(Warnings(packed.warnings))
    }
}

/// The warnings from packaging that has succeeded.
#[derive(Debug)]
pub struct Warnings(Vec<String>);

impl Warnings {
    #[track_caller]
    pub fn warns(self, text: &str) -> Self {
        assert!(self.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn does_not_warn(self, text: &str) -> Self {
        assert!(!self.contains(text), "{text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn has_no_warnings(self) {
        assert!(self.0.is_empty(), "{self:#?}");
    }

    fn contains(&self, text: &str) -> bool {
        self.0.iter().any(|warning| warning.contains(text))
    }
}

/// The message and the hints from packaging that has failed.
pub struct Failure(String);

impl Failure {
    #[track_caller]
    pub fn mentions(self, text: &str) -> Self {
        assert!(self.0.contains(text), "no {text:?} in: {}", self.0);
        self
    }
}
