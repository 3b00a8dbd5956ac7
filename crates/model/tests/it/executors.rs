//! Mistakes in the tables for executors.

use crate::fixture::{CONFIG, ConfigFile};

#[test]
fn each_mistake_is_reported_with_a_line_number() {
    for (tables, message) in [
        ("[executor.a]", "an executor needs `slurm`"),
        ("[executor.a]\nslurm = []\ncommand = ['ssh']", "not both"),
        ("[executor.a]\ncommand = []", "`command` must begin with a program"),
        ("[executor.a]\nslurm = ['--output=log']", "may not label or redirect"),
        ("[executor.a]\nslurm = ['--export=ALL']", "set variables in build.env"),
        ("[executor.a]\nslurm = []\njobs = 0", "jobs = ..."),
        ("[executor.a]\nslurm = []\ndir = 'work'", "`dir` must be an absolute path"),
        ("[executor.a]\nslurm = []\nprogramm = 'x'", "`program`"),
        ("[project.tiny.verify]\nexecutor = 'gpu'", "there is no [executor.gpu] table"),
        ("[project.tiny.on.arm64]\nexecutor = 'arm'", "there is no [executor.arm] table"),
    ] {
        let error = ConfigFile::new(format!("{CONFIG}{tables}\n")).fails_with(message);
        assert!(error.contains("config.toml:"), "{error}");
    }
}
