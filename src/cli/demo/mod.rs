//! `demo`: a whole real release of a bundled library, in a directory that stays to play with.

mod client;
mod receiver;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_engine::release::options::Options;
use debwright_engine::session::Progress;
use debwright_engine::stacks::rebuilds;
use debwright_model::config::Config;
use debwright_model::config::http::Listen;
use debwright_model::{Outcome, Report, Trigger};

use super::console::{BOLD, Console, Frame};
use super::display;
use super::exit::Exit;
use super::render::conclude;
use super::session::here;
use receiver::Receiver;

const CONFIG: &str = include_str!("sample/config.toml");
const FILES: [(&str, &str); 4] = [
    ("greet.c", include_str!("sample/greet.c")),
    ("greet.h", include_str!("sample/greet.h")),
    ("versions.hpp", include_str!("sample/versions.hpp")),
    ("LICENSE", include_str!("../../../LICENSE")),
];

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty directory, or that of an earlier demo
    #[arg(default_value = "debwright-demo")]
    dir: PathBuf,
    /// Then run the daemon there, and serve its status page until Ctrl-C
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
    console.send(Frame::Progress(Progress::Note(note)));

    // The receiver ends with this process, so the config on disk does not name it.
    let receiver = Receiver::start()?;
    let path = directory.join("config.toml");
    let config = Arc::new(Config::from_text(
        &(std::fs::read_to_string(&path)? + &receiver.config()),
        &path,
    )?);
    if config.project(Some("greet"))?.targets.iter().any(|target| !target.build.sandbox) {
        let note = "bubblewrap does not work here, so the demo's config turns the sandbox off.\n";
        console.send(Frame::Progress(Progress::Note(note.to_owned())));
    }
    let options = Options { force: true, ..Options::plain(Trigger::Manual) };
    let report = here(&config, console, true, |session| {
        rebuilds::release(session, config.project(Some("greet"))?, options, false)
    })?;
    let tour = match report.outcome {
        Outcome::Released => tour(&config, &report, &receiver)?,
        _ => String::new(),
    };
    let exit = conclude(&report, console, || tour)?;
    if args.serve && exit == Exit::Done { serve(&path, console) } else { Ok(exit) }
}

/// Becomes `debwright daemon`, so that signals and reloads act as they do for the real service.
fn serve(path: &Path, console: &Console) -> Result<Exit> {
    if Config::load(path)?.http.is_none() {
        let Listen(mut address) = Listen::default();
        if std::net::TcpListener::bind(address).is_err() {
            address.set_port(0);
        }
        let text = std::fs::read_to_string(path)? + &format!("\n[http]\nlisten = \"{address}\"\n");
        debwright_base::fs::write_atomic(path, text.as_bytes(), 0o644)?;
    }
    console.send(Frame::Err(format!(
        "\n{BOLD}The status page{BOLD:#}\n  Open the address below. To watch a run, call \
         `debwright release --force` in that directory. Ctrl-C ends the daemon.\n"
    )));
    let mut daemon = std::process::Command::new(std::env::current_exe()?);
    Err(daemon.arg("-c").arg(path).arg("daemon").exec()).context("cannot start the daemon")
}

fn git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = debwright_git::plain_git();
    command
        .current_dir(directory)
        .args(["-c", "user.name=Greet Team", "-c", "user.email=greet@example.com"])
        .args(arguments);
    Supervised::new(command, &Stop::default()).text()
}

fn set_up(directory: &Path) -> Result<()> {
    let config = directory.join("config.toml");
    if std::fs::read_to_string(&config)
        .is_ok_and(|text| text.lines().next() == CONFIG.lines().next())
    {
        return Ok(());
    }
    let empty = std::fs::read_dir(directory).map_or(true, |mut entries| entries.next().is_none());
    ensure!(empty, Diagnostic::usage("the directory is not empty; name a new one"));
    let compiler = process::find("cc").context("the demo needs a C compiler, `cc`")?;
    process::find("git").context("the demo needs git")?;

    let clone = directory.join("greet");
    debwright_base::fs::create_dir(&clone, 0o755)?;
    for (name, content) in FILES {
        std::fs::write(clone.join(name), content)?;
    }
    git(directory, &["init", "--quiet", "--bare", "--initial-branch=main", "greet.git"])?;
    git(&clone, &["init", "--quiet", "--initial-branch=main"])?;
    git(&clone, &["add", "."])?;
    git(&clone, &["commit", "--quiet", "--message=GREET-1 - Greet people by name"])?;
    git(&clone, &["remote", "add", "origin", "../greet.git"])?;
    git(&clone, &["push", "--quiet", "--set-upstream", "origin", "main"])?;

    let mut text = CONFIG.to_owned();
    if !Path::new("/var/lib/dpkg/status").exists() {
        text += "# This machine has no dpkg data to derive Depends from.\nauto_depends = false\n";
    }
    if !debwright_job::gates::has_glibc() {
        text += "\n[project.greet.verify]\n# These checks need glibc.\ninstall = false\n";
    }
    if let (None, Some(bin)) = (process::find_in(SYSTEM_PATH, "cc"), compiler.parent()) {
        let (path, shown) = (
            format!("{}:{SYSTEM_PATH}", bin.display()),
            bin.parent().unwrap_or(bin).to_string_lossy(),
        );
        let keys = format!(
            "env.PATH = {}\nread_only = [{}]\n",
            toml::Value::from(path),
            toml::Value::from(&*shown)
        );
        text = text.replace("[project.greet.build]\n", &format!("[project.greet.build]\n{keys}"));
    }
    if !debwright_sandbox::is_available(&Stop::default())? {
        let keys = "# bubblewrap does not work here. That is safe only because this source is debwright's own.\nsandbox = false\n";
        text = text.replace("[project.greet.build]\n", &format!("[project.greet.build]\n{keys}"));
    }
    debwright_base::fs::write_atomic(&config, text.as_bytes(), 0o644)
}

/// Shows each thing that the release made, read back from where it went.
fn tour(config: &Config, report: &Report, receiver: &Receiver) -> Result<String> {
    let directory = config.directory();
    let commit = report.commit.as_deref().unwrap_or("main");
    let shown = git(
        &directory.join("greet.git"),
        &["show", "--unified=0", "--decorate", "--format=%h%d%n%s%n%b", commit],
    )?;
    let shown: Vec<_> = shown
        .lines()
        .filter(|line| {
            !["diff ", "index ", "--- ", "@@"].iter().any(|start| line.starts_with(start))
        })
        .collect();
    let log = std::fs::read_to_string(config.state.log(report.run.unwrap_or_default()))?;
    let compiled: Vec<_> = log.lines().filter(|line| line.starts_with("$ ")).collect();
    let program = std::env::current_exe()?;
    let on_path = process::find("debwright")
        .and_then(|found| found.canonicalize().ok())
        .is_some_and(|found| found == program);
    let quote =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(|word| word.into_owned());
    let call = if on_path { "debwright".to_owned() } else { quote(&program)? };
    let next = format!(
        "cd {}\n{call} release    # \"unchanged\", until you push a change from greet/\n{call} history\n{call} show {}",
        quote(directory)?,
        display::or_dash(&report.run)
    );
    let sections = [
        ("The commit and the tag on the remote", shown.join("\n")),
        ("The build", compiled.join("\n")),
        ("The packages", display::packages(report)),
        ("The webhooks, received on loopback", receiver.received().join("\n")),
        ("What apt sees", client::read_repository(config, report)?),
        ("Next, play with config.toml", next),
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
