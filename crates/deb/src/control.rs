//! A package's control files.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use debwright_model::config::package::Relation;
use debwright_payload::linker::CONF_DIRECTORY;
use debwright_payload::tree::{Entry, Tree};

use crate::baseline::Baseline;
use crate::draft::{Draft, Role};
use crate::names::debian_name;
use crate::paragraph::{ABI_BREAKS, ABI_SINCE, EXTERNAL, SERIES};
use crate::request::Request;
use crate::vendor::Vendor;
use crate::{docs, relations, scripts, symbols, upgrade};

/// dpkg keeps an admin's edits to these.
pub fn is_conffile(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"etc/")
}

/// All but `control` and `md5sums`, which have to wait for the payload.
pub fn files(request: &Request, draft: &Draft, baseline: &Baseline) -> Result<Tree> {
    let mut conffiles = Vec::new();
    for (path, entry) in &draft.tree.0 {
        if is_conffile(path) && matches!(entry, Entry::File(_)) {
            conffiles.extend([b"/", path.as_os_str().as_bytes(), b"\n"].concat());
        }
    }
    let upgrade = baseline.upgrades.get(&draft.name).cloned().unwrap_or_default();
    for path in &upgrade.obsolete {
        conffiles.extend(format!("{}{path}\n", upgrade::OBSOLETE).bytes());
    }
    let mut texts = vec![("conffiles", conffiles), ("shlibs", symbols::shlibs_file(draft).into())];
    let names_a_directory =
        draft.role == Role::Plain && draft.tree.holds(Path::new(CONF_DIRECTORY));
    if !draft.libraries.is_empty() || names_a_directory {
        texts.push(("triggers", "activate-noawait ldconfig\n".into()));
    }
    if draft.role == Role::Runtime {
        let text = symbols::symbols_file(draft, baseline, |one| one.exports(&draft.tree))?;
        texts.push(("symbols", text.into()));
    }
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let mut tree =
        Tree(texts.map(|(name, text)| (Path::new(name).into(), Entry::made(text))).collect());
    for (script, bytes) in scripts::all(request, draft, &upgrade)? {
        let mut entry = Entry::made(bytes);
        if let Entry::File(file) = &mut entry {
            file.mode = 0o755;
        }
        tree.insert(script.as_str(), entry);
    }
    Ok(tree)
}

/// The `control` file. The size is in KiB.
pub fn paragraph(
    request: &Request,
    draft: &Draft,
    baseline: &Baseline,
    installed_size: u64,
) -> String {
    let (config, settings, is_debug) = (request.config, &draft.settings, draft.role == Role::Debug);
    let mut source = debian_name(request.project.as_str());
    if draft.version != *request.version {
        source += &format!(" ({})", request.version);
    }
    let with = |found: &[String], written: &[Relation]| -> Vec<String> {
        let fill = |item: &Relation| item.as_str().replace("{version}", &draft.version.to_string());
        found.iter().cloned().chain(written.iter().map(fill)).collect()
    };
    let [mut provides, mut replaces, mut breaks, mut conflicts] =
        [&settings.provides, &settings.replaces, &settings.breaks, &settings.conflicts]
            .map(|written| with(&[], written));
    let abi_break = baseline.abi_break(&draft.name);
    breaks.extend(draft.breaks.iter().chain(&abi_break.breaks).cloned());
    if let Some(upgrade) = baseline.upgrades.get(&draft.name) {
        provides.extend(upgrade.provides.iter().cloned());
        replaces.extend(upgrade.replaces.iter().cloned());
        breaks.extend(upgrade.breaks.iter().cloned());
        conflicts.extend(upgrade.conflicts.iter().cloned());
    }
    // Below /usr, a renamed package has the very paths of one with the usual name.
    let usual = &draft.default_name;
    if draft.name != *usual
        && ![Role::Custom, Role::Meta].contains(&draft.role)
        && &*config.prefix == Path::new("/usr")
    {
        if !relations::mentions(&provides, usual) {
            provides.push(format!("{usual} (= {})", draft.version));
        }
        if !relations::mentions(&replaces, usual) {
            replaces.push(usual.clone());
        }
        if !relations::mentions(&breaks, usual) && !relations::mentions(&conflicts, usual) {
            conflicts.push(usual.clone());
        }
    }
    let section = match draft.role {
        Role::Development => "libdevel",
        Role::Programs => "utils",
        Role::Python => "python",
        Role::Meta | Role::Plain => "metapackages",
        Role::Debug => "debug",
        Role::Whole | Role::Custom if draft.libraries.is_empty() => "misc",
        _ => "libs",
    };
    let multi_arch = match draft.role {
        _ if draft.coinstallable => "same",
        Role::Programs => "foreign",
        Role::Data if draft.architecture.is_none() => "foreign",
        _ => "",
    };
    let homepage = settings.homepage.as_ref().or(config.homepage.as_ref()).filter(|_| !is_debug);
    let series = config.series.as_ref().filter(|_| draft.role == Role::Plain);
    let linked = draft.tree.elves().flat_map(|(_, elf)| &elf.needed).map(String::as_str);
    let external: BTreeSet<&str> = linked.filter(|soname| config.is_external(soname)).collect();
    let fields = [
        ("Package", draft.name.clone()),
        ("Package-Type", if is_ddeb(request, draft) { "ddeb" } else { "" }.to_owned()),
        ("Source", if source == draft.name { String::new() } else { source }),
        ("Version", draft.version.to_string()),
        ("Auto-Built-Package", if is_debug { "debug-symbols" } else { "" }.to_owned()),
        ("Architecture", draft.architecture_name().to_owned()),
        ("Maintainer", config.maintainer.to_string()),
        ("Installed-Size", installed_size.to_string()),
        ("Depends", relations::requirements(&with(&draft.depends, &settings.depends), &draft.name)),
        (
            "Recommends",
            relations::requirements(&with(&draft.recommends, &settings.recommends), &draft.name),
        ),
        ("Conflicts", relations::list(&conflicts)),
        ("Breaks", relations::list(&breaks)),
        ("Replaces", relations::list(&replaces)),
        ("Provides", relations::list(&provides)),
        ("Section", settings.section.as_ref().map_or(section, |set| set.as_str()).to_owned()),
        ("Priority", "optional".to_owned()),
        ("Multi-Arch", multi_arch.to_owned()),
        ("Homepage", homepage.map(ToString::to_string).unwrap_or_default()),
        ("Description", description(request, draft)),
        (SERIES, series.map(|it| it.label.clone()).unwrap_or_default()),
        (EXTERNAL, external.into_iter().collect::<Vec<_>>().join(" ")),
        (ABI_SINCE, abi_break.since.map(|since| since.to_string()).unwrap_or_default()),
        (ABI_BREAKS, relations::list(&abi_break.breaks)),
        ("Build-Ids", draft.build_ids.join(" ")),
    ];
    let fields = fields.iter().filter(|(_, value)| !value.is_empty());
    fields.map(|(name, value)| format!("{name}: {value}\n")).collect()
}

fn description(request: &Request, draft: &Draft) -> String {
    if draft.role == Role::Debug {
        return format!("debug symbols for {}", draft.name.trim_end_matches("-dbgsym"));
    }
    let own = draft.settings.description.as_ref();
    let text = own.unwrap_or(&request.config.description).as_str();
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\t', "  ");
    let (summary, body) = text.split_once('\n').unwrap_or((&text, ""));
    let (mut summary, mut body) = (summary.trim().to_owned(), body.to_owned());
    let (suffix, contents) = match draft.role {
        Role::Runtime => ("", "the shared library"),
        Role::Development => {
            (" (development files)", "the files that are needed to build with the library")
        }
        Role::Programs => (" (programs)", "the programs that come with the library"),
        Role::Plugins => (" (plugins)", "the library's plugins"),
        Role::Python => (" (Python 3 modules)", "the library's modules for Python 3"),
        Role::Data => (" (common files)", "the library's data and configuration files"),
        Role::Custom => (" (additional files)", "additional files"),
        Role::Meta => (" (metapackage)", "no files; it depends on other packages"),
        Role::Plain => {
            (" (newest series)", "the system's settings for the series that it depends on")
        }
        Role::Whole | Role::Debug => ("", ""),
    };
    if own.is_none() && summary.chars().count() + suffix.len() < 80 {
        summary += suffix;
    }
    if !contents.is_empty() && (own.is_none() || body.is_empty()) {
        body += &format!("\n\nThis package contains {contents}.");
    }
    // A line that starts with a space is shown as it is; a dot stands for an empty line.
    let (mut field, mut gap) = (summary, false);
    let lines = body.lines().map(str::trim_end).skip_while(|line| line.is_empty());
    for line in lines {
        if line.is_empty() || line == "." {
            gap = true;
            continue;
        }
        if std::mem::take(&mut gap) {
            field += "\n .";
        }
        let as_it_is = line.starts_with(' ') || line.chars().count() < 79;
        for line in if as_it_is { vec![line.to_owned()] } else { docs::wrap(line, 78) } {
            field += if line.starts_with('.') { "\n  " } else { "\n " };
            field += &line;
        }
    }
    field
}

/// Ubuntu's debug packages are a type of their own, and their files end in its name.
pub fn is_ddeb(request: &Request, draft: &Draft) -> bool {
    request.vendor == Vendor::Ubuntu && draft.role == Role::Debug
}
