//! A repository in a temporary directory, and assertions on errors.

use std::fmt::Debug;
use std::ops::Deref;

use anyhow::Result;
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::Stop;
use debwright_model::Channel;
use debwright_model::config::Config;
use debwright_repository::{Added, Repositories, Settings, SyncMode, VerifyReport, Writer};
use debwright_testing::TestDir;
use itertools::Itertools;

use debwright_testing::repository::{build_deb, write_config};

/// A directory with `config.toml`, the repository in `apt` and the state directory in `state`.
/// Each operation reads the config again.
pub struct TestRepository {
    directory: TestDir,
    stop: Stop,
}

impl Deref for TestRepository {
    type Target = TestDir;

    fn deref(&self) -> &TestDir {
        &self.directory
    }
}

impl TestRepository {
    /// Writes only the config. `settings` continue its `[apt]` table.
    pub fn new(settings: &str) -> Self {
        let directory = TestDir::default();
        write_config(&directory, settings);
        Self { directory, stop: Stop::default() }
    }

    pub fn settings(&self) -> Settings {
        Settings::from(&Config::load(&self.path("config.toml")).unwrap())
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer::new(|| self.settings(), || {}, &self.stop)
    }

    /// Adds package files to a channel of the top-level repository.
    pub fn add_files(&self, channel_name: &str, files: &[&str]) -> Result<Vec<Added>> {
        let paths = files.iter().map(|file| self.path(file)).collect_vec();
        self.writer().add(None, &channel(channel_name), &paths)
    }

    /// Builds a package and adds it to `nightly`.
    #[track_caller]
    pub fn add(&self, name: &str, version: &str) {
        let file = build_deb(self, name, version, "");
        self.add_files("nightly", &[&file]).unwrap();
    }

    /// Runs `after_publish`.
    pub fn sync(&self, mode: SyncMode) -> Result<Option<String>> {
        self.writer().sync(mode, &mut |_| {})
    }

    /// Returns the channel's releases, each as "project version".
    #[track_caller]
    pub fn published_releases(&self, channel_name: &str) -> Vec<String> {
        let publications = Repositories::new(self.settings()).publications().unwrap();
        publications
            .iter()
            .filter(|publication| publication.channel == channel(channel_name))
            .map(|publication| format!("{} {}", publication.project, publication.release.version))
            .collect()
    }

    /// Verifies the repository, which must have no problems.
    #[track_caller]
    pub fn assert_intact(&self) -> VerifyReport {
        let report = Repositories::new(self.settings()).verify(None, None, &self.stop).unwrap();
        assert!(report.problems.is_empty(), "{report:#?}");
        report
    }
}

pub fn channel(name: &str) -> Channel {
    name.parse().unwrap()
}

/// Asserts that an operation failed with an error that contains all the fragments and is not a
/// usage error. Returns the error's text.
#[track_caller]
pub fn assert_fails(result: Result<impl Debug>, fragments: &[&str]) -> String {
    let error = result.unwrap_err();
    let text = describe(&error);
    assert!(!Diagnostic::of(&error).kind.is_usage(), "unexpected usage error: {text}");
    for fragment in fragments {
        assert!(text.contains(fragment), "no {fragment:?} in {text}");
    }
    text
}

#[track_caller]
pub fn assert_any_contains(messages: &[String], fragment: &str) {
    let is_found = messages.iter().any(|message| message.contains(fragment));
    assert!(is_found, "no {fragment:?} in {messages:#?}");
}
