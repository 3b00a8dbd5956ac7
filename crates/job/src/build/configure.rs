//! Finds out which options a committed `configure` script accepts. A handwritten script may reject
//! autoconf's options.

use anyhow::Result;

use super::flags::Flags;
use super::request::Request;

/// The options that debwright passes in addition to `--prefix`, which every script accepts.
const OPTIONS: [&str; 5] = ["--libdir", "--sysconfdir", "--localstatedir", "--build", "--host"];

/// What is known about a `configure` script. The default value accepts all of autoconf's options.
#[derive(Default)]
pub struct ConfigureScript {
    unsupported: Vec<&'static str>,
}

impl ConfigureScript {
    /// Examines the script and its help text. This may leave files in the checkout.
    pub(crate) fn survey(build: &Request, flags: &Flags) -> Result<Self> {
        let help_command = format!("{} --help", script_command("configure"));
        let in_help = options_in_output(build, flags, &help_command)?;
        // If the script does not list its options, none is known to be unsupported.
        if !in_help.contains(&"--prefix") {
            return Ok(Self::default());
        }
        // The help text may leave out an option that the script accepts.
        let in_source = options_in_output(build, flags, "cat configure")?;
        let is_unsupported =
            |option: &&str| !in_help.contains(option) && !in_source.contains(option);
        Ok(Self { unsupported: OPTIONS.into_iter().filter(is_unsupported).collect() })
    }

    /// Whether options can select the target architecture. Otherwise only `CC` selects it.
    pub(crate) fn accepts_host(&self) -> bool {
        self.accepts("--build") && self.accepts("--host")
    }

    fn accepts(&self, option: &str) -> bool {
        !self.unsupported.contains(&option)
    }

    /// Returns the shell line that runs the script with the install directories.
    pub fn command(&self) -> String {
        let mut line = format!("{} --prefix=\"$PREFIX\"", script_command("configure"));
        if self.accepts("--libdir") {
            line += " --libdir=\"$LIBDIR\"";
        }
        let outside_usr: String = [("--sysconfdir", "/etc"), ("--localstatedir", "/var")]
            .iter()
            .filter(|(option, _)| self.accepts(option))
            .map(|(option, directory)| format!(" {option}={directory}"))
            .collect();
        if !outside_usr.is_empty() {
            line += &format!(" $([ \"$PREFIX\" != /usr ] || echo{outside_usr})");
        }
        line
    }
}

/// Returns those of debwright's options that the output of a shell command mentions.
fn options_in_output(build: &Request, flags: &Flags, command: &str) -> Result<Vec<&'static str>> {
    let mut mentioned = Vec::new();
    build.query(command, flags.variables(), |line| {
        let options = OPTIONS.into_iter().chain(["--prefix"]);
        mentioned.extend(options.filter(|option| line.contains(option)));
    })?;
    Ok(mentioned)
}

/// Returns the shell command that runs a script. A script that is not executable is run with `sh`,
/// and any other with its own interpreter.
pub(crate) fn script_command(script: &str) -> String {
    format!("$([ -x {script} ] || echo sh) ./{script}")
}
