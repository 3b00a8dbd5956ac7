//! `init`: writes a config for the repository in this folder, from what it finds there.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::console::Console;
use super::exit::Exit;
use crate::base::error::{Usage, describe};
use crate::base::stop::Stop;
use crate::config::source::is_path;
use crate::config::values::Person;
use crate::git::LocalClone;
use crate::model::ProjectName;
use crate::version::header::{HeaderFile, MAX_SIZE};

pub fn run(path: Option<&Path>, console: &Console) -> Result<Exit> {
    let path = path.unwrap_or(Path::new("config.toml"));
    ensure!(
        path.symlink_metadata().is_err(),
        Usage(format!("{} is already there; name another file with -c", path.display()))
    );
    let tree = LocalClone::find(Path::new("."), &Stop::default()).map_err(|error| {
        anyhow!(Usage(format!("run `init` in a clone of your library: {}", describe(&error))))
    })?;
    let (text, to_do) = compose(&tree);
    crate::base::fs::write_atomic(path, text.as_bytes(), 0o640)?;
    let result = serde_json::json!({ "config": std::path::absolute(path)?.to_string_lossy(), "to_do": to_do });
    console.result(&result, || {
        let list: String = to_do.iter().map(|item| format!("  - {item}\n")).collect();
        format!("Wrote {}. Left for you:\n{list}Next: debwright check, then debwright release --dry-run", path.display())
    })?;
    Ok(Exit::Done)
}

/// The config, and what the user has to fill in.
fn compose(tree: &LocalClone) -> (String, Vec<String>) {
    let quote = |text: &str| toml::Value::from(text).to_string();
    let mut to_do = Vec::new();
    let mut or_ask = |found: Option<String>, placeholder: &str, ask: &str| {
        found.unwrap_or_else(|| {
            to_do.push(ask.to_owned());
            placeholder.to_owned()
        })
    };
    let folder = tree.top.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = folder
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .parse::<ProjectName>()
        .unwrap_or_default();
    let origin = tree.origin.as_ref().map(|url| {
        if is_path(url) { tree.top.join(url).display().to_string() } else { url.clone() }
    });
    let url = or_ask(
        origin,
        "git@git.example.com:team/library.git",
        "set source.url: this clone has no remote named origin",
    );
    let branch = tree
        .branch
        .as_ref()
        .map(|branch| format!("branch = {}\n", quote(branch)))
        .unwrap_or_default();
    let user = tree.user.clone().filter(|user| user.parse::<Person>().is_ok());
    let maintainer = or_ask(user, "Library Team <library@example.com>", "set package.maintainer");

    let found = find_header(tree).map(|found| {
        let base = match &found.base {
            Some(macros) => format!("{{ macros = {} }}", toml::Value::from(macros.to_vec())),
            None => "\"0.1.0\"  # your version; the build number is added to it".to_owned(),
        };
        let revision = found
            .revision
            .map(|name| format!("revision_macro = {}\n", quote(&name)))
            .unwrap_or_default();
        format!(
            "file = {}\nmacro = {}\n{revision}base = {base}",
            quote(&found.file.to_string_lossy()),
            quote(&found.build)
        )
    });
    let version = or_ask(
        found,
        "file = \"versions.hpp\"\nmacro = \"BUILD_NUMBER\"\nbase = \"0.1.0\"",
        "no build number was found: push a versions.hpp with `#define BUILD_NUMBER 0`, or set version.file and version.macro",
    );
    let has = |file: &str| tree.files.iter().any(|path| path == Path::new(file));
    let build = match crate::build::BuildSystem::detect(&Default::default(), &|path| {
        has(&path.to_string_lossy())
    })
    .ok()
    {
        Some(crate::build::BuildSystem::CMake) => {
            Some("args = [\"-DBUILD_SHARED_LIBS=ON\"]".to_owned())
        }
        other => other.map(|system| format!("# {system} is recognised.\nargs = []")),
    };
    let build = or_ask(
        build,
        "run = [\"make\", \"make install\"]",
        "set build.run: no build system was recognised",
    );
    to_do.push("write package.description, and look over the version table".to_owned());

    let text = format!(
        "# Relative paths start at this file. `debwright check` tests it.\n\n\
         [project.{name}]\n# schedule = \"0 3 * * *\"\n\n\
         [project.{name}.source]\nurl = {}\n{branch}\n\
         [project.{name}.version]\n{version}\n\n\
         [project.{name}.build]\n{build}\n\n\
         [project.{name}.package]\nmaintainer = {}\ndescription = \"\"\"{name} library\nBuilt and packaged from the {name} repository.\"\"\"\n",
        quote(&url),
        quote(&maintainer),
    );
    (text, to_do)
}

struct FoundHeader {
    file: PathBuf,
    build: String,
    revision: Option<String>,
    base: Option<[String; 3]>,
}

/// The likeliest header with a number that has BUILD in its name.
fn find_header(tree: &LocalClone) -> Option<FoundHeader> {
    let is_header = |path: &&PathBuf| {
        [".h", ".hh", ".hpp", ".hxx", ".h.in", ".hpp.in"]
            .iter()
            .any(|end| path.to_string_lossy().ends_with(end))
    };
    let mut headers: Vec<_> = tree.files.iter().filter(is_header).collect();
    let named_version = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().to_lowercase().contains("version"))
    };
    headers.sort_by_key(|path| (!named_version(path), path.components().count()));
    headers.into_iter().find_map(|file| {
        let bytes = crate::base::fs::read_limited(&tree.top.join(file), MAX_SIZE).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let number = |ends: &[&str]| {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let mut likely = words.filter(|word| {
                ends.iter().any(|end| word.to_uppercase().replace('_', "").ends_with(end))
            });
            likely
                .find(|word| HeaderFile { path: file, bytes: &bytes }.read(word).is_ok())
                .map(str::to_owned)
        };
        let build = number(&["BUILDNUMBER", "BUILDNUM", "BUILDNO"])
            .or_else(|| number(&["BUILD"]).filter(|_| named_version(file)))?;
        let base = || {
            Some([
                number(&["MAJOR", "MAJORVERSION"])?,
                number(&["MINOR", "MINORVERSION"])?,
                number(&["PATCH", "PATCHVERSION"])?,
            ])
        };
        Some(FoundHeader {
            file: file.clone(),
            build,
            revision: number(&["REVISIONNUMBER", "REVISION"]),
            base: base(),
        })
    })
}
