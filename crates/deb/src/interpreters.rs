//! The packages of common interpreters, for a system that does not have them installed.

/// Each package, with the programs that installing it provides.
const PACKAGES: [(&str, &str); 18] = [
    ("python3", "python3"),
    ("python-is-python3", "python"),
    ("ruby", "ruby"),
    ("nodejs", "node nodejs"),
    ("php-cli", "php"),
    ("lua5.1", "lua5.1"),
    ("lua5.3", "lua5.3"),
    ("lua5.4", "lua5.4"),
    ("luajit", "luajit"),
    ("tcl", "tclsh"),
    ("tk", "wish"),
    ("expect", "expect"),
    ("gawk", "gawk"),
    ("make", "make"),
    ("zsh", "zsh"),
    ("ksh", "ksh"),
    ("tcsh", "tcsh csh"),
    ("fish", "fish"),
];

/// Returns the package of an interpreter, which is written as in a script's first line.
pub fn package_of(interpreter: &str) -> Option<&'static str> {
    let name = interpreter.trim_start_matches("/usr").trim_start_matches("/bin/");
    let found =
        PACKAGES.iter().find(|(_, programs)| programs.split(' ').any(|known| known == name));
    found.map(|(package, _)| *package)
}
