//! Generates a package's control files.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use debwright_model::config::package::Relation;
use debwright_payload::linker::CONF_DIRECTORY;
use debwright_payload::tree::{Entry, Tree};
use itertools::Itertools;

use crate::baseline::Baseline;
use crate::draft::{Draft, Role};
use crate::names::debian_name;
use crate::paragraph::{ABI_BREAKS, ABI_SINCE, EXTERNAL, SERIES};
use crate::request::Request;
use crate::vendor::Vendor;
use crate::{docs, relations, scripts, symbols, upgrade};

/// Whether the file is a conffile, for which dpkg keeps an administrator's edits.
pub(crate) fn is_conffile(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"etc/")
}

/// Returns the control files, except `control` and `md5sums`, which depend on the written payload.
pub(crate) fn files(request: &Request, draft: &Draft, baseline: &Baseline) -> Result<Tree> {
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
    let configures_linker =
        draft.role == Role::SeriesAlias && draft.tree.contains(Path::new(CONF_DIRECTORY));
    if !draft.libraries.is_empty() || configures_linker {
        texts.push(("triggers", "activate-noawait ldconfig\n".into()));
    }
    if draft.role == Role::Runtime {
        let text = symbols::symbols_file(draft, baseline, |library| library.exports(&draft.tree))?;
        texts.push(("symbols", text.into()));
    }
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let mut tree =
        Tree(texts.map(|(name, text)| (Path::new(name).into(), Entry::generated(text))).collect());

    for (script, bytes) in scripts::all(request, draft, &upgrade)? {
        let mut entry = Entry::generated(bytes);
        if let Entry::File(file) = &mut entry {
            file.mode = 0o755;
        }
        tree.insert(script.as_str(), entry);
    }
    Ok(tree)
}

/// The relations by which a package affects other packages.
struct Relations {
    provides: Vec<String>,
    replaces: Vec<String>,
    breaks: Vec<String>,
    conflicts: Vec<String>,
}

impl Relations {
    /// Combines the relations from the config, the draft and the baseline.
    fn of(request: &Request, draft: &Draft, baseline: &Baseline) -> Self {
        let settings = &draft.settings;
        let mut provides = configured(draft, &settings.provides);
        let mut replaces = configured(draft, &settings.replaces);
        let mut breaks = configured(draft, &settings.breaks);
        let mut conflicts = configured(draft, &settings.conflicts);

        breaks.extend(draft.breaks.iter().cloned());
        if let Some(upgrade) = baseline.upgrades.get(&draft.name) {
            provides.extend(upgrade.provides.iter().cloned());
            replaces.extend(upgrade.replaces.iter().cloned());
            breaks.extend(upgrade.abi_break.breaks.iter().chain(&upgrade.breaks).cloned());
            conflicts.extend(upgrade.conflicts.iter().cloned());
        }

        // Below /usr, a renamed package has the same paths as a package with the default name.
        let default_name = &draft.default_name;
        if draft.name != *default_name
            && ![Role::Custom, Role::Meta].contains(&draft.role)
            && &*request.config.prefix == Path::new("/usr")
        {
            if !relations::mentions(&provides, default_name) {
                provides.push(format!("{default_name} (= {})", draft.version));
            }
            if !relations::mentions(&replaces, default_name) {
                replaces.push(default_name.clone());
            }
            if !relations::mentions(&breaks, default_name)
                && !relations::mentions(&conflicts, default_name)
            {
                conflicts.push(default_name.clone());
            }
        }
        Self { provides, replaces, breaks, conflicts }
    }
}

/// Returns relations from the config, with `{version}` filled in.
fn configured(draft: &Draft, relations: &[Relation]) -> Vec<String> {
    let version = draft.version.to_string();
    relations.iter().map(|relation| relation.as_str().replace("{version}", &version)).collect()
}

/// Returns the text of the `control` file. `installed_size` is in KiB.
pub(crate) fn paragraph(
    request: &Request,
    draft: &Draft,
    baseline: &Baseline,
    installed_size: u64,
) -> String {
    let config = request.config;
    let settings = &draft.settings;
    let is_debug = draft.role == Role::Debug;
    let mut source = debian_name(request.project.as_str());
    if draft.version != *request.version {
        source += &format!(" ({})", request.version);
    }

    let depends = [draft.depends.clone(), configured(draft, &settings.depends)].concat();
    let recommends = [draft.recommends.clone(), configured(draft, &settings.recommends)].concat();
    let Relations { provides, replaces, breaks, conflicts } =
        Relations::of(request, draft, baseline);
    let abi_break = baseline.abi_break(&draft.name);

    let section = match draft.role {
        Role::Development => "libdevel",
        Role::Programs => "utils",
        Role::Python => "python",
        Role::Meta | Role::SeriesAlias => "metapackages",
        Role::Dkms | Role::KernelModules => "kernel",
        Role::Transitional => "oldlibs",
        Role::Debug => "debug",
        Role::Single | Role::Custom if draft.libraries.is_empty() => "misc",
        _ => "libs",
    };
    let multi_arch = match draft.role {
        _ if draft.coinstallable => "same",
        Role::Programs => "foreign",
        Role::Data if draft.architecture.is_none() => "foreign",
        _ => "",
    };
    let homepage =
        if is_debug { None } else { settings.homepage.as_ref().or(config.homepage.as_ref()) };
    let series_label = match &config.series {
        Some(series) if draft.role == Role::SeriesAlias => series.label.clone(),
        _ => String::new(),
    };
    let linked = draft.tree.elf_files().flat_map(|(_, elf)| &elf.needed);
    let external = linked.filter(|soname| config.is_external(soname)).sorted().dedup().join(" ");

    let fields = [
        ("Package", draft.name.clone()),
        ("Package-Type", if is_ddeb(request, draft) { "ddeb" } else { "" }.to_owned()),
        ("Source", if source == draft.name { String::new() } else { source }),
        ("Version", draft.version.to_string()),
        ("Auto-Built-Package", if is_debug { "debug-symbols" } else { "" }.to_owned()),
        ("Architecture", draft.architecture_name().to_owned()),
        ("Maintainer", config.maintainer.to_string()),
        ("Installed-Size", installed_size.to_string()),
        ("Depends", relations::requirements(&depends, &draft.name)),
        ("Recommends", relations::requirements(&recommends, &draft.name)),
        ("Conflicts", relations::list(&conflicts)),
        ("Breaks", relations::list(&breaks)),
        ("Replaces", relations::list(&replaces)),
        ("Provides", relations::list(&provides)),
        (
            "Section",
            settings.section.as_ref().map_or(section, |section| section.as_str()).to_owned(),
        ),
        ("Priority", "optional".to_owned()),
        ("Multi-Arch", multi_arch.to_owned()),
        ("Homepage", homepage.map(ToString::to_string).unwrap_or_default()),
        ("Description", description(request, draft)),
        (SERIES, series_label),
        (EXTERNAL, external),
        (ABI_SINCE, abi_break.since.map(|since| since.to_string()).unwrap_or_default()),
        (ABI_BREAKS, relations::list(&abi_break.breaks)),
        ("Build-Ids", draft.build_ids.join(" ")),
    ];
    let fields = fields.iter().filter(|(_, value)| !value.is_empty());
    fields.map(|(name, value)| format!("{name}: {value}\n")).collect()
}

/// Returns the value of the Description field.
fn description(request: &Request, draft: &Draft) -> String {
    if draft.role == Role::Debug {
        return format!("debug symbols for {}", draft.name.trim_end_matches("-dbgsym"));
    }
    let own_description = draft.settings.description.as_ref();
    let text = own_description.or(request.config.description.as_ref());
    let text = text.map_or(request.project.as_str(), |text| text.as_str());
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\t', "  ");
    let (summary, body) = text.split_once('\n').unwrap_or((&text, ""));
    let mut summary = summary.trim().to_owned();
    let mut body = body.to_owned();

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
        Role::Dkms => (" (DKMS module)", "the source of a kernel module, which DKMS builds"),
        Role::KernelModules => (" (kernel modules)", "kernel modules that are already built"),
        Role::Transitional => (" (transitional package)", "no files, and can safely be removed"),
        Role::Meta => (" (metapackage)", "no files; it depends on other packages"),
        Role::SeriesAlias => {
            (" (newest series)", "the system's settings for the series that it depends on")
        }
        Role::Single | Role::Debug => ("", ""),
    };
    if own_description.is_none() && summary.chars().count() + suffix.len() < 80 {
        summary += suffix;
    }
    if !contents.is_empty() && (own_description.is_none() || body.is_empty()) {
        body += &format!("\n\nThis package contains {contents}.");
    }
    format_description(summary, &body)
}

/// Joins the summary and the body in the syntax of a control field. In that syntax, a line that
/// starts with a space is shown verbatim, and a dot stands for an empty line.
fn format_description(summary: String, body: &str) -> String {
    let mut field = summary;
    let mut follows_empty_line = false;
    let lines = body.lines().map(str::trim_end).skip_while(|line| line.is_empty());
    for line in lines {
        if line.is_empty() || line == "." {
            follows_empty_line = true;
            continue;
        }
        if follows_empty_line {
            field += "\n .";
            follows_empty_line = false;
        }
        let is_verbatim = line.starts_with(' ') || line.chars().count() < 79;
        let wrapped = if is_verbatim { vec![line.to_owned()] } else { docs::wrap(line, 78) };
        for line in wrapped {
            field += if line.starts_with('.') { "\n  " } else { "\n " };
            field += &line;
        }
    }
    field
}

/// Whether the package is one of Ubuntu's debug packages, which have the type and the extension
/// `ddeb`.
pub(crate) fn is_ddeb(request: &Request, draft: &Draft) -> bool {
    request.vendor == Vendor::Ubuntu && draft.role == Role::Debug
}
