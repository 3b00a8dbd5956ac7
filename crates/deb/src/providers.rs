//! Finds the distribution's package for something that a build file requires.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use debwright_base::stop::Stop;
use debwright_model::Architecture;

use crate::lists::{HOST_LISTS, PackageLists};
use crate::system::Database;

/// The libraries and programs that are available to every build.
const BUILT_IN: &str = "c m dl rt pthread threads util atomic gcc gcc_s stdc++ stdc++fs resolv anl \
    iconv intl openmp sh bash env cc g++ ld ar nm sed awk grep make objcopy strip";

/// The requirements whose package does not follow from their name.
const KNOWN: [(&str, &str); 28] = [
    ("pkgconfig pkg-config", "pkg-config"),
    ("python python3 pythoninterp", "python3"),
    ("pythonlibs", "python3-dev"),
    ("perl", "perl"),
    ("git", "git"),
    ("doxygen", "doxygen"),
    ("bison yacc", "bison"),
    ("flex lex", "flex"),
    ("gperf", "gperf"),
    ("nasm", "nasm"),
    ("gettext msgfmt", "gettext"),
    ("z zlib", "zlib1g-dev"),
    ("openssl ssl crypto libssl libcrypto", "libssl-dev"),
    ("curl libcurl", "libcurl4-openssl-dev"),
    ("libxml-2.0", "libxml2-dev"),
    ("bzip2", "libbz2-dev"),
    ("expat", "libexpat1-dev"),
    ("uuid", "uuid-dev"),
    ("drm libdrm drm_amdgpu libdrm_amdgpu libdrm_intel libdrm_radeon libdrm_nouveau", "libdrm-dev"),
    ("glib-2.0 gobject-2.0 gio-2.0 gmodule-2.0 gthread-2.0", "libglib2.0-dev"),
    ("libusb libusb-1.0 usb-1.0", "libusb-1.0-0-dev"),
    ("yaml yaml-0.1", "libyaml-dev"),
    ("libpcre2-8", "libpcre2-dev"),
    ("uv libuv", "libuv1-dev"),
    ("numa", "libnuma-dev"),
    ("check", "check"),
    ("catch2", "catch2"),
    ("boost_unit_test_framework", "libboost-test-dev"),
];

/// A pkg-config module, CMake package, library or program, by the name that a build file uses.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement(pub String);

impl Requirement {
    /// Returns the package of each requirement, if one is known. Requirements that are available to
    /// every build are left out.
    pub fn packages(all: &BTreeSet<Self>, stop: &Stop) -> BTreeMap<Self, Option<String>> {
        let mut found: BTreeMap<_, _> = all
            .iter()
            .filter(|requirement| !requirement.is_one_of(BUILT_IN))
            .map(|requirement| (requirement.clone(), requirement.known_package()))
            .collect();
        let unknown: Vec<_> = found.iter_mut().filter(|(_, package)| package.is_none()).collect();
        if unknown.is_empty() {
            return found;
        }

        let files = unknown.iter().flat_map(|(requirement, _)| requirement.files()).collect();
        let owners = Database::open(Path::new("/"))
            .map(|database| database.owners(&files))
            .unwrap_or_default();
        let guesses = unknown.iter().flat_map(|(requirement, _)| requirement.guesses()).collect();
        let listed =
            PackageLists::search(Path::new(HOST_LISTS), &guesses, None, stop).unwrap_or_default();

        for (requirement, package) in unknown {
            let owner = requirement.files().into_iter().find_map(|file| owners.get(&file)?.first());
            let is_listed = |guess: &String| listed.iter().any(|package| package.name == *guess);
            *package = owner.cloned().or_else(|| requirement.guesses().into_iter().find(is_listed));
        }
        found
    }

    /// Whether the requirement is among these space-separated names.
    fn is_one_of(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.0.eq_ignore_ascii_case(name))
    }

    fn known_package(&self) -> Option<String> {
        let (_, package) = KNOWN.iter().find(|(names, _)| self.is_one_of(names))?;
        Some((*package).to_owned())
    }

    /// Returns the paths at which an installed package would provide the requirement.
    fn files(&self) -> Vec<PathBuf> {
        let name = &self.0;
        let lib = format!("/usr/lib/{}", Architecture::host().triplet);
        let files = [
            format!("{lib}/pkgconfig/{name}.pc"),
            format!("/usr/share/pkgconfig/{name}.pc"),
            format!("{lib}/cmake/{name}"),
            format!("{lib}/lib{name}.so"),
        ];
        files.map(PathBuf::from).to_vec()
    }

    /// Returns the usual package names for the requirement. apt's lists do not name files, so
    /// guessing is the only way to find a package that is not installed.
    fn guesses(&self) -> Vec<String> {
        let name = self.0.to_lowercase().replace('_', "-");
        let name = name.strip_prefix("lib").unwrap_or(&name);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
        let is_valid_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        if !is_valid_name {
            return Vec::new();
        }
        vec![format!("lib{name}-dev"), format!("{name}-dev"), format!("lib{stem}-dev")]
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
