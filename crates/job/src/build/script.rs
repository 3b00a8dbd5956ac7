//! What a committed `configure` takes. One that was written by hand may refuse autoconf's options.

use anyhow::Result;

use super::flags::Flags;
use super::request::Request;

/// Those that we give beside `--prefix`, which every script takes.
const OPTIONS: [&str; 5] = ["--libdir", "--sysconfdir", "--localstatedir", "--build", "--host"];

/// By default: one that takes all of autoconf's options.
#[derive(Default)]
pub struct Script {
    lacks: Vec<&'static str>,
}

impl Script {
    /// May leave files in the checkout.
    pub fn survey(build: &Request, flags: &Flags) -> Result<Self> {
        let help = named_by(build, flags, &format!("{} --help", start("configure")))?;
        // Without a list of options nothing is known to be missing.
        if !help.contains(&"--prefix") {
            return Ok(Self::default());
        }
        // A list may leave out an option that the script reads.
        let text = named_by(build, flags, "cat configure")?;
        let is_missing = |option: &&str| !help.contains(option) && !text.contains(option);
        Ok(Self { lacks: OPTIONS.into_iter().filter(is_missing).collect() })
    }

    /// Whether it can be told which architecture to build for. If not, `CC` tells it.
    pub fn takes_host(&self) -> bool {
        !self.lacks.contains(&"--build") && !self.lacks.contains(&"--host")
    }

    /// The shell line that calls it with the places.
    pub fn call(&self) -> String {
        let mut line = format!("{} --prefix=\"$PREFIX\"", start("configure"));
        if !self.lacks.contains(&"--libdir") {
            line += " --libdir=\"$LIBDIR\"";
        }
        let outside_usr: String = [("--sysconfdir", "/etc"), ("--localstatedir", "/var")]
            .iter()
            .filter(|(option, _)| !self.lacks.contains(option))
            .map(|(option, directory)| format!(" {option}={directory}"))
            .collect();
        if !outside_usr.is_empty() {
            line += &format!(" $([ \"$PREFIX\" != /usr ] || echo{outside_usr})");
        }
        line
    }
}

/// Our options that the output of a shell line names.
fn named_by(build: &Request, flags: &Flags, line: &str) -> Result<Vec<&'static str>> {
    let mut named = Vec::new();
    build.ask(line, flags.variables(), |said| {
        let ours = OPTIONS.into_iter().chain(["--prefix"]);
        named.extend(ours.filter(|option| said.contains(option)));
    })?;
    Ok(named)
}

/// A script names its own interpreter, unless it has lost its mode.
pub fn start(script: &str) -> String {
    format!("$([ -x {script} ] || echo sh) ./{script}")
}
