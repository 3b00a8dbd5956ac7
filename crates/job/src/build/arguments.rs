//! The config's `build.args` as shell words.

/// The variables of make and `configure` that hold flags.
pub const FLAG_VARIABLES: [&str; 7] =
    ["CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "FFLAGS", "FCFLAGS", "HIPFLAGS"];

/// Arguments by which a build system would drop our flags, and the flags to put back in front.
const FLAG_ARGUMENTS: [(&str, &str); 10] = [
    ("-DCMAKE_C_FLAGS -Dc_args", "$CFLAGS $CPPFLAGS"),
    ("-DCMAKE_CXX_FLAGS -Dcpp_args", "$CXXFLAGS $CPPFLAGS"),
    (
        "-DCMAKE_SHARED_LINKER_FLAGS -DCMAKE_EXE_LINKER_FLAGS -Dc_link_args -Dcpp_link_args LDFLAGS",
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

/// Which of those variables the argument sets.
pub fn flag_variable(arg: &str) -> Option<&'static str> {
    let (name, _) = arg.split_once('=')?;
    FLAG_VARIABLES.into_iter().find(|known| *known == name)
}

/// One of the config's arguments as a shell word. Flags in it add to ours.
pub fn word(arg: &str) -> String {
    // Meson's list syntax has no room for more.
    let (name, value) =
        arg.split_once('=').filter(|(_, value)| !value.starts_with('[')).unwrap_or_default();
    match FLAG_ARGUMENTS.iter().find(|(names, _)| names.split(' ').any(|known| known == name)) {
        Some((_, ours)) => format!("{name}=\"{ours} \"{}", quote(value)),
        None => quote(arg),
    }
}

/// One shell word, in which only the build's own variables, such as `$DEBWRIGHT_BUILD`, expand.
fn quote(arg: &str) -> String {
    if !arg.is_empty() && arg.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,+".contains(c)) {
        return arg.to_owned();
    }
    let escaped =
        arg.replace('\\', "\\\\").replace('"', "\\\"").replace('`', "\\`").replace('$', "\\$");
    let ours = [
        "DEBWRIGHT_VERSION_DIR",
        "DEBWRIGHT_VERSION",
        "DEBWRIGHT_BUILD_DIR",
        "DEBWRIGHT_BUILD",
        "PREFIX",
        "LIBDIR",
    ];
    let expanded = ours.iter().fold(escaped, |text, name| {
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
