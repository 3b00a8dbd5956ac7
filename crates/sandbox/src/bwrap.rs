//! Builds bubblewrap commands, and probes whether bubblewrap works on the host.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, Supervised};
use debwright_base::stop::Stop;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;

use crate::apparmor::namespace_advice;
use crate::binfmt::Binfmt;
use crate::view::View;

/// A command that does nothing, for probing whether a sandbox starts.
pub(crate) const NO_OP_COMMAND: &[&str] = &["/bin/sh", "-c", ":"];

/// The options for every sandbox. Commands run as root without capabilities, because `make install`
/// and dpkg expect that user, and the output must not depend on who ran the build.
/// `process::Supervised` has already detached the terminal.
const BASE_OPTIONS: &str =
    "--unshare-all --unshare-user --uid 0 --gid 0 --cap-drop ALL --die-with-parent";

/// How long a successful probe is reused. A release looks for bubblewrap several times, but a
/// daemon must still notice when the host has changed.
const PROBE_LIFETIME: Duration = Duration::from_secs(5);
static LAST_SUCCESS: Mutex<Option<(Instant, Bwrap)>> = Mutex::new(None);

/// A working bubblewrap program, and how to start it.
#[derive(Clone)]
pub(crate) struct Bwrap {
    pub program: PathBuf,
    /// Whether a sandbox can mount /proc. The kernel refuses if parts of the host's /proc are
    /// covered by other mounts, as in many containers.
    pub has_proc: bool,
    pub binfmt: Option<Binfmt>,
    /// Whether commands keep their capabilities within the sandbox, so that they can mount and
    /// chroot.
    pub has_capabilities: bool,
}

impl Bwrap {
    /// Finds bubblewrap and probes it. The inner error explains why bubblewrap cannot be used. The
    /// probe ignores the config, so that a mistake in the config can never disable the isolation.
    pub(crate) fn find(stop: &Stop) -> Result<Result<Self, Diagnostic>> {
        let Some(program) = process::find("bwrap") else {
            return Ok(Err(Diagnostic::new("bubblewrap is not installed")
                .hint("install the package bubblewrap")));
        };

        let last_success = || LAST_SUCCESS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((probed_at, bwrap)) = &*last_success()
            && probed_at.elapsed() < PROBE_LIFETIME
        {
            return Ok(Ok(bwrap.clone()));
        }

        let view = View::minimal();
        let mut failure = String::new();
        for has_proc in [true, false] {
            let program = std::path::absolute(&program)?;
            let bwrap = Self { program, has_proc, binfmt: None, has_capabilities: false };
            match probe_failure(bwrap.command(&view, NO_OP_COMMAND, Path::new("/"), &[])?, stop)? {
                None => {
                    *last_success() = Some((Instant::now(), bwrap.clone()));
                    return Ok(Ok(bwrap));
                }
                Some(reason) => failure = reason,
            }
        }
        let advice = namespace_advice().unwrap_or("allow this user to create user namespaces");
        Ok(Err(Diagnostic::new(format!("bubblewrap cannot work here: {failure}")).hint(advice)))
    }

    /// Returns a command that runs `argv` in `view`, with exactly the environment `env`.
    pub(crate) fn command(
        &self,
        view: &View,
        argv: &[&str],
        directory: &Path,
        env: &[(String, String)],
    ) -> Result<Command> {
        let mut options: Vec<OsString> = BASE_OPTIONS.split_whitespace().map(Into::into).collect();
        if self.has_capabilities {
            options.extend(["--cap-add".into(), "ALL".into()]);
        }
        options.extend(view.options(self.has_proc));
        options.extend(["--chdir".into(), directory.into()]);
        // The variables are passed as options. In bubblewrap's own environment, LD_PRELOAD would
        // take effect outside the sandbox.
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

/// Runs a probe command. Returns the reason if the command fails, and `None` if it succeeds.
pub(crate) fn probe_failure(command: Command, stop: &Stop) -> Result<Option<String>> {
    let output = Supervised::new(command, stop).timeout(Duration::from_secs(120)).capture()?;
    if output.status.success() {
        return Ok(None);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Ok(Some(match stderr.lines().next() {
        Some(line) => line.trim().to_owned(),
        None => format!("bwrap {}", process::describe(output.status)),
    }))
}

fn nul_separated(options: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for option in options.iter().map(|option| option.as_ref().as_bytes()) {
        ensure!(!option.contains(&0), "a path for the sandbox contains a NUL byte");
        bytes.extend(option);
        bytes.push(0);
    }
    Ok(bytes)
}

/// Adds the arguments `option FD`, where FD is a descriptor for reading `content`. Only this child
/// inherits the descriptor.
fn pass_file(command: &mut Command, option: &str, content: &[u8]) -> Result<()> {
    let file = process::memory_file(content)?;
    command.arg(option).arg(file.as_raw_fd().to_string());
    // SAFETY: between fork and exec, the closure makes one system call. It neither allocates nor
    // locks.
    unsafe {
        command.pre_exec(move || {
            fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
            Ok(())
        });
    }
    Ok(())
}

/// Returns a seccomp program under which changing a file's owner succeeds and does nothing, or
/// `None` on an unsupported architecture.
///
/// The sandbox has only one user, so `tar -x`, `install -g` and `adduser` would otherwise fail
/// where they succeed for the real root user.
fn chown_filter() -> Option<Vec<u8>> {
    let (architecture, syscalls): (u32, &[libc::c_long]) = cfg_select! {
        target_arch = "x86_64" => {
            (
                0xc000_003e,
                &[libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_chown, libc::SYS_lchown],
            )
        }
        target_arch = "aarch64" => { (0xc000_00b7, &[libc::SYS_fchown, libc::SYS_fchownat]) }
        _ => { (0, &[]) }
    };
    let count = u8::try_from(syscalls.len()).ok().filter(|count| *count > 0)?;

    // The kernel provides the system call's number at offset 0, and its architecture at offset 4.
    let mut program = vec![
        Instruction::load(4),
        Instruction::skip_if_equal(architecture, 0, count + 1),
        Instruction::load(0),
    ];
    // Each match skips to the last instruction, which returns the error number 0: success.
    for (syscall, skip) in syscalls.iter().zip((1..=count).rev()) {
        program.push(Instruction::skip_if_equal(*syscall as u32, skip, 0));
    }
    program.push(Instruction::finish(libc::SECCOMP_RET_ALLOW));
    program.push(Instruction::finish(libc::SECCOMP_RET_ERRNO));
    Some(program.iter().flat_map(Instruction::encode).collect())
}

/// An instruction of a classic BPF program.
struct Instruction {
    operation: u32,
    skip_if_true: u8,
    skip_if_false: u8,
    operand: u32,
}

impl Instruction {
    /// Loads the word at `offset` in the description of the system call.
    fn load(offset: u32) -> Self {
        let operation = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
        Self { operation, skip_if_true: 0, skip_if_false: 0, operand: offset }
    }

    /// Compares the loaded word with `value`, and skips a number of instructions accordingly.
    fn skip_if_equal(value: u32, skip_if_true: u8, skip_if_false: u8) -> Self {
        let operation = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
        Self { operation, skip_if_true, skip_if_false, operand: value }
    }

    /// Ends the program with a seccomp action.
    fn finish(action: u32) -> Self {
        let operation = libc::BPF_RET | libc::BPF_K;
        Self { operation, skip_if_true: 0, skip_if_false: 0, operand: action }
    }

    /// Returns the bytes of the kernel's `struct sock_filter`.
    fn encode(&self) -> Vec<u8> {
        let operation = (self.operation as u16).to_ne_bytes();
        let skips = [self.skip_if_true, self.skip_if_false];
        [&operation[..], &skips, &self.operand.to_ne_bytes()].concat()
    }
}
