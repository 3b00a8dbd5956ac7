//! Runs another architecture's programs in a sandbox, without registering an emulator on the host.
//!
//! Since Linux 6.7, a user namespace can have its own binfmt_misc table of interpreters.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::fs::create_dir;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use serde::{Deserialize, Serialize};

use crate::apparmor::namespace_advice;

/// Registers a rule and then runs a command. The arguments are an empty directory, the rule, and
/// the command.
const REGISTER_SCRIPT: &str = r#"mount -t binfmt_misc none "$1"; printf %s "$2" >"$1/register"
shift 2; exec env -i "$@""#;

/// Explains why [`Binfmt::find`] returns `None` on the host.
pub fn no_emulation() -> Diagnostic {
    let message = "this machine cannot start another architecture's programs in a sandbox";
    match namespace_advice() {
        Some(advice) => Diagnostic::new(message).hint(advice),
        None => Diagnostic::new(format!("{message}, which requires Linux 6.7 or later")),
    }
}

/// A binfmt_misc rule that runs the programs of one architecture through an emulator.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binfmt {
    mount_point: PathBuf,
    rule: String,
}

impl Binfmt {
    /// Builds the rule for `emulator`, which must be statically linked, and tests it. Returns
    /// `None` if the kernel does not allow the registration.
    pub fn find(architecture: &Architecture, emulator: &Path, stop: &Stop) -> Result<Option<Self>> {
        let escaped = |bytes: [u8; 20]| bytes.map(|byte| format!("\\x{byte:02x}")).concat();
        let (magic, mask) = architecture.magic_and_mask();
        let path = emulator.display().to_string();
        // The F flag makes the kernel open the emulator at registration, so the emulator need not
        // be visible in any sandbox.
        let rule = ["", "qemu", "M", "", &escaped(magic), &escaped(mask), &path, "F"].join("\x01");
        let binfmt = Self { mount_point: emulator.with_file_name("binfmt"), rule };
        create_dir(&binfmt.mount_point, 0o700)?;

        if process::find_in(SYSTEM_PATH, "unshare").is_none() {
            return Ok(None);
        }
        let probe = Supervised::new(binfmt.command(Path::new("true")), stop).capture()?;
        Ok(probe.status.success().then_some(binfmt))
    }

    /// Returns a command that starts `program` with an empty environment, in a namespace where the
    /// emulator is registered.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", SYSTEM_PATH);
        command.args(["--map-root-user", "--mount", "/bin/sh", "-ec", REGISTER_SCRIPT, "sh"]);
        command.arg(&self.mount_point).arg(&self.rule).arg(program);
        command
    }
}
