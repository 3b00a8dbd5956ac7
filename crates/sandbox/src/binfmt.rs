//! Starting another architecture's programs in a sandbox, with nothing registered on the host.
//! Since Linux 6.7 a user namespace can have a table of interpreters of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use serde::{Deserialize, Serialize};

use crate::apparmor::namespace_advice;

/// Its arguments: an empty directory, the rule, and the command.
const REGISTER: &str = r#"mount -t binfmt_misc none "$1"; printf %s "$2" >"$1/register"
shift 2; exec env -i "$@""#;

/// Why [`Binfmt::find`] finds nothing on this machine.
pub fn no_emulation() -> String {
    let cause = namespace_advice().unwrap_or("that takes Linux 6.7 or later");
    format!("this machine cannot start another architecture's programs in a sandbox; {cause}")
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Binfmt {
    mount_point: PathBuf,
    rule: String,
}

impl Binfmt {
    /// `None` where the kernel does not allow it. `emulator` is a static program.
    pub fn find(architecture: &Architecture, emulator: &Path, stop: &Stop) -> Result<Option<Self>> {
        let escaped = |bytes: [u8; 20]| bytes.map(|byte| format!("\\x{byte:02x}")).concat();
        let (magic, mask) = architecture.magic_and_mask();
        let (magic, mask, path) = (escaped(magic), escaped(mask), emulator.display());
        // F has the kernel open the emulator now, so that no sandbox needs to show it.
        let rule = ["", "qemu", "M", "", &magic, &mask, &path.to_string(), "F"].join("\x01");
        let binfmt = Self { mount_point: emulator.with_file_name("binfmt"), rule };
        debwright_base::fs::create_dir(&binfmt.mount_point, 0o700)?;
        if process::find_in(SYSTEM_PATH, "unshare").is_none() {
            return Ok(None);
        }
        let trial = Supervised::new(binfmt.command(Path::new("true")), stop).capture()?;
        Ok(trial.status.success().then_some(binfmt))
    }

    /// Starts `program`, with an empty environment, where the emulator is registered.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", SYSTEM_PATH);
        command.args(["--map-root-user", "--mount", "/bin/sh", "-ec", REGISTER, "sh"]);
        command.arg(&self.mount_point).arg(&self.rule).arg(program);
        command
    }
}
