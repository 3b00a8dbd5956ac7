//! Starting bubblewrap, and finding out whether it works here.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use debwright_base::process::{self, Supervised};
use debwright_base::stop::Stop;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;

use crate::apparmor::namespace_advice;
use crate::binfmt::Binfmt;
use crate::view::View;

pub const NOTHING: &[&str] = &["/bin/sh", "-c", ":"];

/// Everyone is root inside, with no capability: `make install` and dpkg expect that user, and what
/// is built must not depend on who built it. `process::Supervised` has taken the terminal away already.
const ALWAYS: &str =
    "--unshare-all --unshare-user --uid 0 --gid 0 --cap-drop ALL --die-with-parent";

/// One release asks several times. A daemon must still notice when the machine has changed.
const TRIAL_HOLDS: Duration = Duration::from_secs(5);
static LAST_PASSED: Mutex<Option<(Instant, Bwrap)>> = Mutex::new(None);

#[derive(Clone)]
pub struct Bwrap {
    pub program: PathBuf,
    /// The kernel refuses a new /proc where parts of ours are covered, as in many containers.
    pub has_proc: bool,
    pub binfmt: Option<Binfmt>,
    /// Whether commands may mount and change their root, within the sandbox.
    pub is_powerful: bool,
}

impl Bwrap {
    /// The inner error says why it cannot work, and what to do. The trial takes nothing from the
    /// config, so that a mistake there can never switch the isolation off.
    pub fn find(stop: &Stop) -> Result<Result<Self, String>> {
        let Some(program) = process::find("bwrap") else {
            return Ok(Err("bubblewrap is not installed; install the package bubblewrap".into()));
        };
        let last_passed = || LAST_PASSED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((at, bwrap)) = &*last_passed()
            && at.elapsed() < TRIAL_HOLDS
        {
            return Ok(Ok(bwrap.clone()));
        }
        let (view, mut said) = (View::bare(), String::new());
        for has_proc in [true, false] {
            let program = std::path::absolute(&program)?;
            let bwrap = Self { program, has_proc, binfmt: None, is_powerful: false };
            match refusal(bwrap.command(&view, NOTHING, Path::new("/"), &[])?, stop)? {
                None => {
                    *last_passed() = Some((Instant::now(), bwrap.clone()));
                    return Ok(Ok(bwrap));
                }
                Some(why) => said = why,
            }
        }
        let advice = namespace_advice().unwrap_or("allow this user to create user namespaces");
        Ok(Err(format!("bubblewrap cannot work here ({said}); {advice}")))
    }

    pub fn command(
        &self,
        view: &View,
        argv: &[&str],
        directory: &Path,
        env: &[(String, String)],
    ) -> Result<Command> {
        let mut options: Vec<OsString> = ALWAYS.split_whitespace().map(Into::into).collect();
        if self.is_powerful {
            options.extend(["--cap-add".into(), "ALL".into()]);
        }
        options.extend(view.options(self.has_proc));
        options.extend(["--chdir".into(), directory.into()]);
        // Not as bubblewrap's own environment: LD_PRELOAD would act outside the sandbox.
        for (name, value) in env {
            options.extend(["--setenv".into(), name.into(), value.into()]);
        }
        let mut command = Command::new(&self.program);
        command.env_clear();
        if let Some(binfmt) = &self.binfmt {
            command = binfmt.command(&self.program);
        }
        command.current_dir("/");
        pass_file(&mut command, "--args", &nul_separated(&options)?)?;
        if let Some(filter) = chown_filter() {
            pass_file(&mut command, "--seccomp", &filter)?;
        }
        command.arg("--").args(argv);
        Ok(command)
    }
}

/// Runs a trial, and returns what it said if it failed.
pub fn refusal(command: Command, stop: &Stop) -> Result<Option<String>> {
    let output = Supervised::new(command, stop).timeout(Duration::from_secs(120)).capture()?;
    let said = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| match said.lines().next() {
        Some(line) => line.trim().to_owned(),
        None => format!("it {}", process::describe(output.status)),
    }))
}

fn nul_separated(options: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for option in options.iter().map(|option| option.as_ref().as_bytes()) {
        ensure!(!option.contains(&0), "a path for the sandbox holds a NUL byte");
        bytes.extend(option);
        bytes.push(0);
    }
    Ok(bytes)
}

/// Adds `option FD`, where only this child inherits FD and reads `content` from it.
fn pass_file(command: &mut Command, option: &str, content: &[u8]) -> Result<()> {
    let file = process::memory_file(content)?;
    command.arg(option).arg(file.as_raw_fd().to_string());
    // SAFETY: between fork and exec this makes one system call; it neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
            Ok(())
        });
    }
    Ok(())
}

/// A seccomp program under which changing a file's owner succeeds and does nothing. The sandbox has
/// one user, so `tar -x`, `install -g` and `adduser` would otherwise fail where real root would not.
fn chown_filter() -> Option<Vec<u8>> {
    let (architecture, calls): (u32, &[libc::c_long]) = cfg_select! {
        target_arch = "x86_64" => {
            (0xc000_003e, &[libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_chown, libc::SYS_lchown])
        }
        target_arch = "aarch64" => { (0xc000_00b7, &[libc::SYS_fchown, libc::SYS_fchownat]) }
        _ => { (0, &[]) }
    };
    let count = u8::try_from(calls.len()).ok().filter(|count| *count > 0)?;
    let (load, equals, answer) = (
        libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
        libc::BPF_RET | libc::BPF_K,
    );
    // Each is (operation, steps to skip if true, if false, operand). The kernel offers the call's
    // number at offset 0 and its architecture at 4.
    let mut program = vec![(load, 0, 0, 4), (equals, 0, count + 1, architecture), (load, 0, 0, 0)];
    program.extend(
        calls.iter().zip((1..=count).rev()).map(|(call, skip)| (equals, skip, 0, *call as u32)),
    );
    program
        .extend([(answer, 0, 0, libc::SECCOMP_RET_ALLOW), (answer, 0, 0, libc::SECCOMP_RET_ERRNO)]);
    let encode = |(operation, yes, no, operand): (u32, u8, u8, u32)| {
        [&(operation as u16).to_ne_bytes()[..], &[yes, no], &operand.to_ne_bytes()].concat()
    };
    Some(program.into_iter().flat_map(encode).collect())
}
