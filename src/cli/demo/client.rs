//! Reads the demo's repository with the system's apt, using temporary directories for apt's state.

use anyhow::{Context, Result, anyhow};
use debwright_base::stop::Stop;
use debwright_deb::Apt;
use debwright_model::Report;
use debwright_model::config::Config;
use debwright_repository::Repository;
use url::Url;

/// Updates apt from the repository, and returns a transcript of what apt knows about the library.
pub fn read_repository(config: &Config, report: &Report) -> Result<String> {
    let repository = Repository::new(config);
    if !Apt::is_installed() {
        return Ok(format!(
            "This machine has no apt. The signed repository is in {}.",
            repository.dir().display()
        ));
    }

    let scratch = tempfile::tempdir()?;
    let root = scratch.path();
    let stop = Stop::default();
    let apt = Apt::new(root, &stop)?;
    let sources =
        repository.client_setup(&report.channel)?.context("nothing is published")?.sources;
    let local_url = Url::from_directory_path(repository.dir())
        .ok()
        .context("the repository's path is not absolute")?;
    let sources: String = sources
        .lines()
        .map(|line| {
            if line.starts_with("URIs:") {
                format!("URIs: {local_url}\n")
            } else {
                format!("{line}\n")
            }
        })
        .collect();
    std::fs::write(root.join("sources.list.d/demo.sources"), sources)?;

    let run_apt = |program: &str, arguments: &[&str]| {
        apt.run(program, arguments)?.map_err(|failure| anyhow!(failure.text()))
    };
    run_apt("apt-get", &["update"]).context("apt cannot read the repository")?;
    let library = report.packages.first().context("there is no package")?;
    Ok(format!(
        "$ apt-get update    # checks the signature\n$ apt-cache policy {}\n{}",
        library.name,
        run_apt("apt-cache", &["policy", &library.name])?
    ))
}
