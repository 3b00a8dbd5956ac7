//! Runs the ABI gates on two directory trees, with no build and none of debwright's packaging.

use std::path::Path;

use anyhow::Result;
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::roots::LocalArchive;
use debwright_job::gates::{self, Gate};
use debwright_model::config::Config;
use debwright_model::{Artifact, ArtifactKind};
use debwright_testing::TestDir;

use crate::fixture::{DirectoryInputs, verify_spec};
use crate::report::Report;

pub struct Prebuilt<'a> {
    directory: &'a TestDir,
    architecture: &'a str,
    pub stop: Stop,
}

impl<'a> Prebuilt<'a> {
    /// `settings` are lines of the project's table in the config.
    pub fn new(directory: &'a TestDir, architecture: &'a str, settings: &str) -> Self {
        let package = "package = { maintainer = 'T <t@example.com>', description = 'a case' }";
        let config = format!("state_dir = 'state'\n[project.case]\n{package}\n{settings}\n");
        directory.write("config.toml", config);
        Self { directory, architecture, stop: Stop::default() }
    }

    /// Compares two subdirectories, each of which has a release's files at their installed paths.
    #[track_caller]
    pub fn compare(&self, old: &str, new: &str) -> Report {
        self.try_compare(old, new).unwrap()
    }

    pub fn try_compare(&self, old: &str, new: &str) -> Result<Report> {
        let baseline = [self.package(old, "1.0")?];
        let packages = vec![self.package(new, "2.0")?];
        let spec = verify_spec(&Config::load(&self.directory.path("config.toml"))?);
        let inputs = DirectoryInputs {
            sources: Path::new("").into(),
            baseline: &baseline,
            descriptions: self.directory.path("state/abi"),
            archive: LocalArchive::of(&spec.sandbox, None, &self.stop),
        };
        let gates = gates::names(Gate::is_abi);
        let verdict = spec.run(&gates, &packages, &inputs, &self.stop, &mut |_| {})?;
        Ok(Report { packages, checks: verdict.checks, abi: verdict.abi })
    }

    fn package(&self, tree: &str, version: &str) -> Result<Artifact> {
        let architecture = self.architecture;
        let control = format!(
            "Package: libcase\nVersion: {version}\nArchitecture: {architecture}\n\
             Maintainer: T <t@example.com>\nDescription: a case\n"
        );
        self.directory.write(&format!("{tree}/DEBIAN/control"), control);
        self.directory
            .sh(&format!("dpkg-deb -Znone --root-owner-group --nocheck -b {tree} {tree}.deb"));
        let path = self.directory.path(&format!("{tree}.deb"));
        Ok(Artifact {
            name: "libcase".to_owned(),
            kind: ArtifactKind::Binary,
            architecture: architecture.to_owned(),
            sha256: fs::sha256(&path)?,
            size: path.metadata()?.len(),
            version: Some(version.parse().unwrap()),
            distribution: None,
            path,
        })
    }
}
