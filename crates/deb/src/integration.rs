//! Integrates a package with the system as debhelper would: services, users, temporary files, file
//! capabilities and kernel modules.
//!
//! udev rules and firmware need nothing here, because the system notices them by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::text::shell_quote;
use debwright_model::capabilities::Capabilities;
use debwright_model::config::package::Script;
use debwright_payload::dkms::{self, Module};
use debwright_payload::elf::Kind;
use debwright_payload::layout::unaliased;
use debwright_payload::tree::{Entry, Tree, directory_of, name_of, normalise};
use itertools::Itertools;

use crate::draft::Draft;
use crate::request::Request;
use crate::staged::Staged;

const UNIT_TYPES: [&str; 9] =
    ["service", "socket", "target", "path", "timer", "mount", "automount", "swap", "slice"];

/// The actions of postinst after which the package must be in working order.
const CONFIGURE: &str = "configure|abort-upgrade|abort-deconfigure|abort-remove";

/// Ends a command unless systemd manages the system that the package is installed into.
const IF_BOOTED: &str = r#"[ -n "${DPKG_ROOT:-}" ] || [ ! -d /run/systemd/system ] ||"#;

const ROOT_OPTION: &str = r#"${DPKG_ROOT:+--root="$DPKG_ROOT"}"#;

/// What a package's maintainer scripts must do for its files.
#[derive(Default, PartialEq)]
pub(crate) struct Integration {
    sysusers: Vec<String>,
    tmpfiles: Vec<String>,
    capabilities: BTreeMap<PathBuf, Capabilities>,
    /// The system's units, apart from templates.
    units: Vec<String>,
    /// The units with an `[Install]` section, each with the helper command that manages it.
    installable_units: Vec<(&'static str, String)>,
    dkms_modules: Vec<Module>,
    /// The kernel releases for which the package has ready-made modules.
    kernels: BTreeSet<String>,
}

/// Returns the capabilities of the staged files. Those from the config take precedence.
pub(crate) fn capabilities(
    request: &Request,
    Staged { tree, moves, .. }: &Staged,
) -> Result<BTreeMap<PathBuf, Capabilities>> {
    let mut all = BTreeMap::new();
    for (path, _) in tree.elf_files().filter(|(_, elf)| elf.kind != Kind::Object) {
        let attribute =
            tree.staged(path).ok().and_then(|file| xattr::get(file, "security.capability").ok()?);
        if let Some(found) = attribute.as_deref().and_then(Capabilities::from_attribute) {
            all.insert(path.to_owned(), found);
        }
    }

    let packaged_file = |written: &Path| {
        let written = normalise(written);
        let moved = moves.iter().find(|(_, staged)| **staged == written);
        let path = tree.resolve(moved.map_or(&written, |(new, _)| new))?;
        matches!(tree.get(&path), Some(Entry::File(_))).then_some(path)
    };
    for (path, wanted) in request.staged_capabilities {
        all.extend(packaged_file(path).map(|path| (path, wanted.clone())));
    }
    for (written, wanted) in &request.config.capabilities {
        let Some(path) = packaged_file(written.trim().as_ref()) else {
            let message =
                format!("package.capabilities names {written}, which is not a staged file");
            bail!(Diagnostic::new(message).hint("write the path at which the file is installed"));
        };
        all.insert(path, wanted.clone());
    }
    Ok(all)
}

/// Works out each draft's integration, and adds the dependencies of its commands.
pub(crate) fn add(
    drafts: &mut [Draft],
    capabilities: &BTreeMap<PathBuf, Capabilities>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    for draft in drafts {
        let mut integration = Integration::of(&draft.tree)?;
        integration.capabilities = capabilities.clone();
        integration.capabilities.retain(|path, _| draft.tree.has(path));
        let dependencies = [
            (
                integration.sysusers.len(),
                "systemd | systemd-standalone-sysusers | systemd-sysusers",
            ),
            (integration.capabilities.len(), "libcap2-bin"),
            (integration.dkms_modules.len(), "dkms"),
        ];
        let needed = dependencies.into_iter().filter(|(users, _)| *users > 0);
        draft.depends.extend(needed.map(|(_, dependency)| dependency.to_owned()));
        draft.integration = integration;

        let is_unit = |path: &&Path| directory_of(path).ends_with("lib/systemd/system");
        let mut units = draft.tree.0.keys().map(|path| &**path).filter(is_unit);
        let is_found = |path: &Path| unaliased(path).starts_with("usr");
        if let Some(path) = units.find(|path| !is_found(path)) {
            warnings.push(format!(
                "systemd does not find /{}; install the unit into /usr/lib/systemd/system",
                path.display()
            ));
        }
    }
    Ok(())
}

impl Integration {
    fn of(tree: &Tree) -> Result<Self> {
        let mut found = Self { dkms_modules: Module::all_in(tree)?, ..Self::default() };
        for (path, entry) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::File(_))) {
            found.kernels.extend(dkms::kernel_of(path).map(String::from));
            let name = name_of(path);
            let extension = name.rsplit('.').next().unwrap_or_default();
            let is_unit = UNIT_TYPES.contains(&extension) && !name.contains("@.");
            let directory = directory_of(path).to_str().unwrap_or_default();
            let helper = match directory.trim_start_matches("usr/") {
                "lib/sysusers.d" | "etc/sysusers.d" if extension == "conf" => {
                    check_sysusers(path, &entry.text()?)?;
                    found.sysusers.push(name.to_owned());
                    continue;
                }
                "lib/tmpfiles.d" | "etc/tmpfiles.d" if extension == "conf" => {
                    found.tmpfiles.push(name.to_owned());
                    continue;
                }
                "lib/systemd/system" | "etc/systemd/system" if is_unit => {
                    found.units.push(name.to_owned());
                    "deb-systemd-helper"
                }
                "lib/systemd/user" if is_unit => "deb-systemd-helper --user",
                _ => continue,
            };
            if entry.text()?.lines().any(|line| line.trim() == "[Install]") {
                found.installable_units.push((helper, name.to_owned()));
            }
        }
        Ok(found)
    }

    /// Returns the lines for one of a package's scripts. Each line is one command, which fails only
    /// if the package cannot work without it.
    pub(crate) fn script_lines(&self, script: Script, package: &str) -> Vec<String> {
        let commands = match script {
            Script::Preinst => Vec::new(),
            Script::Postinst => self.after_installation(package),
            Script::Prerm => self.before_removal(),
            Script::Postrm => self.after_removal(),
        };
        let to_line = |(actions, command)| format!("case \"$1\" in {actions}) {command} ;; esac");
        commands.into_iter().map(to_line).collect()
    }

    /// Returns the commands of postinst, each with the actions that it is for. Services start last,
    /// because they may need everything else.
    fn after_installation(&self, package: &str) -> Vec<(&'static str, String)> {
        let mut commands = Vec::new();
        if !self.sysusers.is_empty() {
            let files = words(&self.sysusers);
            commands.push((CONFIGURE, format!("systemd-sysusers {ROOT_OPTION} {files}")));
        }
        if !self.tmpfiles.is_empty() {
            let create =
                format!("systemd-tmpfiles {ROOT_OPTION} --create {}", words(&self.tmpfiles));
            let command = format!("! command -v systemd-tmpfiles >/dev/null || {create} || :");
            commands.push((CONFIGURE, command));
        }
        for (path, capabilities) in &self.capabilities {
            // Some file systems and containers do not support capabilities.
            let file = shell_quote(Path::new("/").join(path));
            let set =
                format!("setcap {} \"${{DPKG_ROOT:-}}\"{file}", shell_quote(capabilities.as_str()));
            let warn = format!("echo warning: cannot set the capabilities of {file} >&2");
            commands.push((CONFIGURE, format!("{set} || {warn}")));
        }
        commands.extend(self.depmod_commands().map(|command| (CONFIGURE, command)));
        for Module { name, version } in &self.dkms_modules {
            let arguments = format!("{name} {version} /usr/share/{package} '' \"${{2:-}}\"");
            commands.push(("configure", format!("/usr/lib/dkms/common.postinst {arguments}")));
        }
        for (helper, unit) in &self.installable_units {
            // An administrator's choice to disable the unit survives an upgrade.
            let unit = shell_quote(unit);
            let was_enabled = format!("{helper} --quiet was-enabled {unit}");
            let action = format!("\"$({was_enabled} && echo enable || echo update-state)\"");
            commands.push((CONFIGURE, format!("{helper} unmask {unit} >/dev/null || :")));
            commands.push((CONFIGURE, format!("{helper} {action} {unit} >/dev/null || :")));
        }
        if !self.units.is_empty() {
            commands.push((CONFIGURE, if_booted("systemctl --system daemon-reload")));
            // The second argument is the version that has been upgraded, if any.
            let start = format!("deb-systemd-invoke \"${{2:+re}}start\" {}", words(&self.units));
            commands.push((CONFIGURE, if_booted(&start)));
        }
        commands
    }

    fn before_removal(&self) -> Vec<(&'static str, String)> {
        let mut commands = Vec::new();
        if !self.units.is_empty() {
            let stop = format!("deb-systemd-invoke stop {}", words(&self.units));
            commands.push(("remove", if_booted(&stop)));
        }
        for Module { name, version } in &self.dkms_modules {
            let module = format!("-m {name} -v {version}");
            let command =
                format!("[ -z \"$(dkms status {module})\" ] || dkms remove {module} --all || :");
            commands.push(("remove|upgrade|deconfigure", command));
        }
        commands
    }

    fn after_removal(&self) -> Vec<(&'static str, String)> {
        let mut commands: Vec<_> =
            self.depmod_commands().map(|command| ("remove|upgrade", command)).collect();
        if !self.units.is_empty() {
            commands.push(("remove", if_booted("systemctl --system daemon-reload")));
        }
        for (helper, unit) in &self.installable_units {
            let purge = format!("{helper} purge {} >/dev/null || :", shell_quote(unit));
            let is_missing = "! command -v deb-systemd-helper >/dev/null";
            commands.push(("purge", format!("{is_missing} || {purge}")));
        }
        commands
    }

    /// Returns the commands that update the module index of each kernel that is installed.
    fn depmod_commands(&self) -> impl Iterator<Item = String> {
        self.kernels.iter().map(|kernel| {
            let map = shell_quote(format!("/boot/System.map-{kernel}"));
            format!("[ ! -e {map} ] || depmod -a -F {map} {} || :", shell_quote(kernel))
        })
    }
}

/// Fails if a line has an unknown type, because the package could then not be installed.
fn check_sysusers(path: &Path, text: &str) -> Result<()> {
    let mut types = text.lines().filter_map(|line| line.split_whitespace().next());
    let is_valid = |word: &str| word.starts_with('#') || ["u", "u!", "g", "m", "r"].contains(&word);
    if let Some(word) = types.find(|word| !is_valid(word)) {
        let message = format!("{} has a line of the unknown type {word:?}", path.display());
        bail!(Diagnostic::new(message).hint("start each line with u, g, m or r"));
    }
    Ok(())
}

fn if_booted(command: &str) -> String {
    format!("{IF_BOOTED} {command} >/dev/null || :")
}

fn words(names: &[String]) -> String {
    names.iter().map(shell_quote).join(" ")
}
