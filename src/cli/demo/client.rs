//! Has the machine's real apt read the demo's repository, with folders of its own.

use std::process::Command;

use anyhow::{Context, Result};
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_model::Report;
use debwright_model::config::Config;
use debwright_repository::Repository;

pub fn read_repository(config: &Config, report: &Report) -> Result<String> {
    let repository = Repository::new(config);
    if process::find_in(SYSTEM_PATH, "apt-get").is_none() {
        return Ok(format!(
            "This machine has no apt. The signed repository is in {}.",
            repository.dir().display()
        ));
    }
    let scratch = tempfile::tempdir()?;
    let root = scratch.path();
    for folder in [
        "etc/apt/sources.list.d",
        "etc/apt/preferences.d",
        "etc/apt/apt.conf.d",
        "var/lib/apt/lists/partial",
        "var/cache/apt/archives/partial",
    ] {
        std::fs::create_dir_all(root.join(folder))?;
    }
    let sources =
        repository.client_setup(&report.channel)?.context("nothing is published")?.sources;
    let local = url::Url::from_directory_path(repository.dir())
        .ok()
        .context("the repository's path is not absolute")?;
    let sources: String = sources
        .lines()
        .map(|line| {
            if line.starts_with("URIs:") { format!("URIs: {local}\n") } else { format!("{line}\n") }
        })
        .collect();
    std::fs::write(root.join("etc/apt/sources.list.d/demo.sources"), sources)?;
    let settings = format!(
        "Dir \"{}/\";\nDir::State::status \"/dev/null\";\nAPT::Sandbox::User \"root\";\n",
        root.display()
    );
    std::fs::write(root.join("apt.conf"), settings)?;

    let apt = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .env("APT_CONFIG", root.join("apt.conf"))
            .args(arguments);
        Supervised::new(command, &Stop::default()).text()
    };
    apt("apt-get", &["update", "-o", "APT::Update::Error-Mode=any"])
        .context("apt cannot read the repository")?;
    let library = report.packages.first().context("there is no package")?;
    Ok(format!(
        "$ apt-get update    # checks the signature\n$ apt-cache policy {}\n{}",
        library.name,
        apt("apt-cache", &["policy", &library.name])?
    ))
}
