//! Telling trouble on this machine, which may pass, from a fault of the project.

use std::io;
use std::time::SystemTime;

use debwright_base::error::Transient;
use debwright_model::Step;
use nix::errno::Errno;

/// When dpkg last wrote its database and its log of changes.
#[derive(PartialEq)]
pub struct Host([Option<SystemTime>; 2]);

impl Host {
    pub fn now() -> Self {
        let modified = |path| std::fs::metadata(path).and_then(|file| file.modified()).ok();
        Self(["/var/lib/dpkg/status", "/var/lib/dpkg/updates"].map(modified))
    }

    /// Unattended upgrades run at night too, and replace compilers under a build.
    pub fn explain(&self, step: Step, error: anyhow::Error) -> anyhow::Error {
        if (Step::Build..=Step::Verify).contains(&step) && *self != Self::now() {
            let why = "this machine's packages changed meanwhile, which may be the cause";
            return error.context(Transient(why.to_owned()));
        }
        error
    }
}

/// Whether the machine ran short of something, or a path went away as the sandbox was put together.
/// `said` is the message and the last lines of output.
pub fn was_in_trouble<'a>(
    error: &anyhow::Error,
    mut said: impl Iterator<Item = &'a String>,
) -> bool {
    use Errno::{EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC};
    let shortages = [EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC];
    let mut codes =
        error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    // A child can tell us only in words.
    let signs = [
        "bwrap: Can't ",
        "No space left on device",
        "Cannot allocate memory",
        "Too many open files",
        "Cannot fork",
    ];
    codes.any(|code| shortages.contains(&Errno::from_raw(code)))
        || said.any(|text| signs.iter().any(|sign| text.contains(sign)))
}
