//! `demo`: makes a real release of a bundled sample library.
//!
//! The command copies the files in `sample/` into a new directory, creates a git remote and a
//! config beside them, and runs an ordinary release. It then prints a tour of the results, each
//! read back from its destination: [`receiver`] collects the webhooks, and [`client`] has apt read
//! the repository. The directory is kept, so that the user can try other commands in it.

mod client;
mod receiver;

use std::fs;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::{create_dir, write_atomic};
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_engine::release::options::Options;
use debwright_engine::session::Progress;
use debwright_engine::stacks::rebuilds;
use debwright_git::plain_git;
use debwright_job::gates::has_glibc;
use debwright_model::config::Config;
use debwright_model::config::http::Listen;
use debwright_model::{Outcome, Report, Trigger};
use itertools::Itertools;

use super::console::{BOLD, Console, Frame};
use super::display;
use super::exit::Exit;
use super::render::conclude;
use super::session::{Notifications, run_locally};
use receiver::Receiver;

/// The first line identifies the directory of an earlier demo, so it must not change.
const CONFIG: &str = include_str!("sample/config.toml");
const FILES: [(&str, &str); 4] = [
    ("greet.c", include_str!("sample/greet.c")),
    ("greet.h", include_str!("sample/greet.h")),
    ("versions.hpp", include_str!("sample/versions.hpp")),
    ("LICENSE", include_str!("../../../LICENSE")),
];

#[derive(clap::Args)]
pub struct Args {
    /// The directory to work in: a new or empty one, or the directory of an earlier demo
    #[arg(default_value = "debwright-demo")]
    dir: PathBuf,
    /// After the release, run the daemon and serve its status page until you press Ctrl-C
    #[arg(long)]
    serve: bool,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let directory = std::path::absolute(&args.dir)?;
    set_up(&directory)
        .with_context(|| format!("cannot set up the demo in {}", directory.display()))?;
    let note = format!(
        "Releasing the sample library in {}, whose remote is greet.git.\n",
        directory.display()
    );
    console.progress(Progress::Note(note));

    // The receiver ends with this process, so the config on disk does not name it.
    let receiver = Receiver::start()?;
    let path = directory.join("config.toml");
    let text = fs::read_to_string(&path)? + &receiver.config();
    let config = Arc::new(Config::from_text(&text, &path)?);
    if config.project(Some("greet"))?.targets.iter().any(|target| !target.build.sandbox) {
        let note = "bubblewrap does not work here, so the demo's config turns the sandbox off.\n";
        console.progress(Progress::Note(note.to_owned()));
    }

    let options = Options { force: true, ..Options::plain(Trigger::Manual) };
    let report = run_locally(&config, console, Notifications::Deliver, |session| {
        let accept_abi_break = false;
        rebuilds::release(session, config.project(Some("greet"))?, options, accept_abi_break)
    })?;
    let tour = match report.outcome {
        Outcome::Released => tour(&config, &report, &receiver)?,
        _ => String::new(),
    };
    let exit = conclude(&report, console, || tour)?;
    if args.serve && exit == Exit::Done { serve(&path, console) } else { Ok(exit) }
}

/// Replaces this process with `debwright daemon`, so that signals and reloads work as they do for
/// the real service.
fn serve(path: &Path, console: &Console) -> Result<Exit> {
    if Config::load(path)?.http.is_none() {
        let Listen(mut address) = Listen::default();
        if TcpListener::bind(address).is_err() {
            address.set_port(0);
        }
        let text = fs::read_to_string(path)? + &format!("\n[http]\nlisten = \"{address}\"\n");
        write_atomic(path, text.as_bytes(), 0o644)?;
    }
    console.send(Frame::Err(format!(
        "\n{BOLD}The status page{BOLD:#}\n  Open the address below. To watch a release, run \
         `debwright release --force` in that directory. Ctrl-C ends the daemon.\n"
    )));
    let mut daemon = std::process::Command::new(std::env::current_exe()?);
    Err(daemon.arg("-c").arg(path).arg("daemon").exec()).context("cannot start the daemon")
}

/// Runs git as the sample's author, and returns its output.
fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = plain_git();
    command
        .current_dir(directory)
        .args(["-c", "user.name=Greet Team", "-c", "user.email=greet@example.com"])
        .args(arguments);
    Supervised::new(command, &Stop::default()).text()
}

/// Creates the sample's clone, its remote and the config, unless an earlier demo has done so.
fn set_up(directory: &Path) -> Result<()> {
    let config = directory.join("config.toml");
    let is_earlier_demo =
        fs::read_to_string(&config).is_ok_and(|text| text.lines().next() == CONFIG.lines().next());
    if is_earlier_demo {
        return Ok(());
    }
    let has_entries = fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !has_entries,
        Diagnostic::usage("the directory is not empty").hint("name a new directory")
    );
    let compiler = process::find("cc").context("the demo needs a C compiler, `cc`")?;
    process::find("git").context("the demo needs git")?;

    let clone = directory.join("greet");
    create_dir(&clone, 0o755)?;
    for (name, content) in FILES {
        fs::write(clone.join(name), content)?;
    }
    git(directory, &["init", "--quiet", "--bare", "--initial-branch=main", "greet.git"])?;
    git(&clone, &["init", "--quiet", "--initial-branch=main"])?;
    git(&clone, &["add", "."])?;
    git(&clone, &["commit", "--quiet", "--message=GREET-1 - Greet people by name"])?;
    git(&clone, &["remote", "add", "origin", "../greet.git"])?;
    git(&clone, &["push", "--quiet", "--set-upstream", "origin", "main"])?;

    write_atomic(&config, config_text(&compiler)?.as_bytes(), 0o644)
}

/// The sample config, adapted to what the host supports. `compiler` is the path of `cc`.
fn config_text(compiler: &Path) -> Result<String> {
    let mut text = CONFIG.to_owned();
    if !Path::new("/var/lib/dpkg/status").exists() {
        text += "# This machine has no dpkg data to derive Depends from.\nauto_depends = false\n";
    }
    if !has_glibc() {
        text += "\n[project.greet.verify]\n# These checks need glibc.\ninstall = false\n";
    }
    if process::find_in(SYSTEM_PATH, "cc").is_none()
        && let Some(bin) = compiler.parent()
    {
        let search_path = toml::Value::from(format!("{}:{SYSTEM_PATH}", bin.display()));
        let prefix = toml::Value::from(&*bin.parent().unwrap_or(bin).to_string_lossy());
        text =
            with_build_keys(&text, &format!("env.PATH = {search_path}\nread_only = [{prefix}]\n"));
    }
    if !debwright_sandbox::is_available(&Stop::default())? {
        let keys = "# bubblewrap does not work here. Turning the sandbox off is safe only because\n\
                    # this source comes with debwright.\n\
                    sandbox = false\n";
        text = with_build_keys(&text, keys);
    }
    Ok(text)
}

/// Inserts lines at the start of the config's `build` table.
fn with_build_keys(config: &str, keys: &str) -> String {
    let header = "[project.greet.build]\n";
    config.replace(header, &format!("{header}{keys}"))
}

/// Describes each result of the release, as read back from its destination.
fn tour(config: &Config, report: &Report, receiver: &Receiver) -> Result<String> {
    let directory = config.directory();
    let commit = report.commit.as_deref().unwrap_or("main");
    let commit_text = git(
        &directory.join("greet.git"),
        &["show", "--unified=0", "--decorate", "--format=%h%d%n%s%n%b", commit],
    )?;
    let is_diff_header = |line: &str| {
        ["diff ", "index ", "--- ", "@@"].iter().any(|prefix| line.starts_with(prefix))
    };
    let commit_text = commit_text.lines().filter(|line| !is_diff_header(line)).join("\n");

    let log = fs::read_to_string(config.state.log(report.run.unwrap_or_default()))?;
    let build_commands = log.lines().filter(|line| line.starts_with("$ ")).join("\n");

    let program = std::env::current_exe()?;
    let on_path = process::find("debwright")
        .and_then(|found| found.canonicalize().ok())
        .is_some_and(|found| found == program);
    let quote =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(|word| word.into_owned());
    let debwright = if on_path { "debwright".to_owned() } else { quote(&program)? };
    let next_steps = format!(
        "cd {}\n\
         {debwright} release    # \"unchanged\", until you push a change from greet/\n\
         {debwright} history\n\
         {debwright} show {}",
        quote(directory)?,
        display::or_dash(&report.run)
    );

    let sections = [
        ("The commit and the tag on the remote", commit_text),
        ("The build", build_commands),
        ("The packages", display::packages(report)),
        ("The webhooks, received on loopback", receiver.received().join("\n")),
        ("What apt sees", client::read_repository(config, report)?),
        ("Next, play with config.toml", next_steps),
    ];
    let section = |(title, body): (&str, String)| {
        let lines: String = body
            .trim()
            .lines()
            .filter(|line| !line.is_empty())
            .map(|line| format!("  {line}\n"))
            .collect();
        format!("\n{BOLD}{title}{BOLD:#}\n{lines}")
    };
    Ok(sections.into_iter().map(section).collect())
}
