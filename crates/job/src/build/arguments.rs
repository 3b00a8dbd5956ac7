//! Turns the config's `build.args` into shell words.

/// The variables of make and `configure` that contain compiler or linker flags.
pub(crate) const FLAG_VARIABLES: [&str; 7] =
    ["CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "FFLAGS", "FCFLAGS", "HIPFLAGS"];

/// Arguments that would make a build system discard debwright's flags. Each group of names is
/// paired with the flags to put in front of the argument's value.
const FLAG_ARGUMENTS: [(&str, &str); 10] = [
    ("-DCMAKE_C_FLAGS -Dc_args", "$CFLAGS $CPPFLAGS"),
    ("-DCMAKE_CXX_FLAGS -Dcpp_args", "$CXXFLAGS $CPPFLAGS"),
    (
        "-DCMAKE_SHARED_LINKER_FLAGS -DCMAKE_EXE_LINKER_FLAGS -Dc_link_args -Dcpp_link_args \
         LDFLAGS",
        "$LDFLAGS",
    ),
    ("-DCMAKE_CUDA_FLAGS", "$CUDAFLAGS"),
    ("-DCMAKE_HIP_FLAGS HIPFLAGS", "$HIPFLAGS"),
    ("-DCMAKE_Fortran_FLAGS -Dfortran_args FFLAGS", "$FFLAGS"),
    ("FCFLAGS", "$FCFLAGS"),
    ("CFLAGS", "$CFLAGS"),
    ("CXXFLAGS", "$CXXFLAGS"),
    ("CPPFLAGS", "$CPPFLAGS"),
];

/// The variables that expand in an argument. A name comes before any name that is its prefix.
const EXPANDED_VARIABLES: [&str; 6] = [
    "DEBWRIGHT_VERSION_DIR",
    "DEBWRIGHT_VERSION",
    "DEBWRIGHT_BUILD_DIR",
    "DEBWRIGHT_BUILD",
    "PREFIX",
    "LIBDIR",
];

/// Returns the member of [`FLAG_VARIABLES`] that an argument sets.
pub(crate) fn flag_variable(arg: &str) -> Option<&'static str> {
    let (name, _) = arg.split_once('=')?;
    FLAG_VARIABLES.into_iter().find(|known| *known == name)
}

/// Turns one of the config's arguments into a shell word. If the argument sets flags, they are
/// added to debwright's flags.
pub(crate) fn shell_word(arg: &str) -> String {
    if let Some((name, value)) = arg.split_once('=')
        // Nothing can be put in front of a value in Meson's list syntax.
        && !value.starts_with('[')
        && let Some((_, default_flags)) =
            FLAG_ARGUMENTS.iter().find(|(names, _)| names.split(' ').any(|known| known == name))
    {
        return format!("{name}=\"{default_flags} \"{}", quote(value));
    }
    quote(arg)
}

/// Quotes a text as one shell word, in which only the [`EXPANDED_VARIABLES`] expand.
fn quote(arg: &str) -> String {
    if !arg.is_empty() && arg.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,+".contains(c)) {
        return arg.to_owned();
    }
    let escaped =
        arg.replace('\\', "\\\\").replace('"', "\\\"").replace('`', "\\`").replace('$', "\\$");

    let expanded = EXPANDED_VARIABLES.iter().fold(escaped, |text, name| {
        text.replace(&format!("\\${{{name}}}"), &format!("${{{name}}}"))
            .replace(&format!("\\${name}"), &format!("${name}"))
    });
    format!("\"{expanded}\"")
}

#[test]
fn only_the_builds_own_variables_expand_in_arguments() {
    let word = quote(r#"-DX=$DEBWRIGHT_BUILD ${PREFIX}/a $ORIGIN $(id) `id` "q" \ 'r'"#);
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &format!("printf %s {word}")])
        .envs([("DEBWRIGHT_BUILD", "7"), ("PREFIX", "/usr")]);
    assert_eq!(shell.output().unwrap().stdout, br#"-DX=7 /usr/a $ORIGIN $(id) `id` "q" \ 'r'"#);
}
