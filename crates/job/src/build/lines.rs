//! The shell lines that drive each build system.

use debwright_model::Architecture;

use super::arguments::word;
use super::cross;
use super::makefile::Makefile;
use super::script::{Script, start};
use super::system::{BuildSystem, Configure};

/// What was learnt by asking the source's own build files.
#[derive(Default)]
pub struct Survey {
    pub makefile: Makefile,
    pub script: Script,
    /// The architecture to build for, if it is not this machine's.
    pub cross: Option<&'static Architecture>,
}

/// Each line runs in the directory with the build file.
pub struct Lines {
    /// These find the tools and libraries, and compile none of the project.
    pub configure: Vec<String>,
    pub compile: Vec<String>,
}

impl BuildSystem {
    /// The config's arguments come last, so that they win.
    pub fn lines(self, args: &[String], run: &[String], survey: &Survey) -> Lines {
        let words: String = args.iter().map(|arg| format!(" {}", word(arg))).collect();
        let owned = |lines: [&str; 2]| lines.map(String::from).to_vec();
        let words = self.cross_arguments(survey) + &words;
        let make = |goal: &str| {
            survey.makefile.call(&(goal.to_owned() + &self.cross_arguments(survey)), args)
        };
        match self {
            Self::Custom => Lines { configure: Vec::new(), compile: run.to_vec() },
            Self::CMake => Lines {
                // CMake does not read CPPFLAGS. It starts a process for each line of progress, which
                // takes as long as a file from the cache, so the log has the commands instead.
                configure: vec![format!(
                    "CFLAGS=\"$CFLAGS $CPPFLAGS\" CXXFLAGS=\"$CXXFLAGS $CPPFLAGS\" cmake -S . -B \"$DEBWRIGHT_BUILD_DIR\" \
                     --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=\"$PREFIX\" \
                     -DCMAKE_INSTALL_LIBDIR=\"${{LIBDIR#\"$PREFIX\"/}}\" -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
                     -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_VERBOSE_MAKEFILE=ON \
                     -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON $([ \"$PREFIX\" != /usr ] || \
                     echo -DCMAKE_INSTALL_SYSCONFDIR=/etc -DCMAKE_INSTALL_LOCALSTATEDIR=/var){words}"
                )],
                compile: owned([
                    "cmake --build \"$DEBWRIGHT_BUILD_DIR\" --parallel \"$DEBWRIGHT_JOBS\"",
                    "cmake --install \"$DEBWRIGHT_BUILD_DIR\"",
                ]),
            },
            Self::Meson => Lines {
                configure: Vec::from_iter(survey.cross.map(cross::meson_file).into_iter().chain([format!(
                    "meson setup \"$DEBWRIGHT_BUILD_DIR\" --buildtype=plain --wrap-mode=nodownload --prefix=\"$PREFIX\" --libdir=\"$LIBDIR\"{words}"
                )])),
                compile: owned([
                    "ninja -C \"$DEBWRIGHT_BUILD_DIR\" -j \"$DEBWRIGHT_JOBS\"",
                    "meson install -C \"$DEBWRIGHT_BUILD_DIR\" --no-rebuild",
                ]),
            },
            Self::Autotools(origin) => {
                let configure = survey.script.call() + &words;
                Lines {
                    configure: origin.line().into_iter().chain([configure]).collect(),
                    compile: owned([
                        "make -j \"$DEBWRIGHT_JOBS\"",
                        "make install DESTDIR=\"$DESTDIR\"",
                    ]),
                }
            }
            Self::Make => Lines {
                configure: Vec::new(),
                compile: vec![
                    make("-j \"$DEBWRIGHT_JOBS\""),
                    make("install DESTDIR=\"$DESTDIR\""),
                ],
            },
        }
    }

    fn cross_arguments(self, survey: &Survey) -> String {
        let Some(target) = survey.cross else { return String::new() };
        match self {
            Self::CMake => cross::cmake_arguments(target),
            Self::Meson => cross::MESON_ARGUMENTS.to_owned(),
            Self::Autotools(_) if survey.script.takes_host() => {
                cross::CONFIGURE_ARGUMENTS.to_owned()
            }
            Self::Make => cross::MAKE_ARGUMENTS.to_owned(),
            Self::Autotools(_) | Self::Custom => String::new(),
        }
    }

    /// The line that runs the project's own tests. They are not to install into the staging tree.
    pub fn test_line(self, args: &[String], survey: &Survey) -> Option<String> {
        let line = match self {
            Self::Custom => return None,
            Self::CMake => "cd \"$DEBWRIGHT_BUILD_DIR\" && ctest --output-on-failure --no-tests=error".to_owned(),
            Self::Meson => [
                r#"cd "$DEBWRIGHT_BUILD_DIR""#,
                r#"[ "$(meson introspect --tests)" != '[]' ] || { echo No tests were found >&2; exit 1; }"#,
                r#"meson test --print-errorlogs --num-processes "$DEBWRIGHT_JOBS""#,
            ]
            .join("; "),
            // VERBOSE has automake print the logs of the tests that fail.
            Self::Autotools(_) => "make check VERBOSE=1".to_owned(),
            Self::Make => survey.makefile.call(&format!("check{}", self.cross_arguments(survey)), args),
        };
        Some(format!("unset DESTDIR; {line}"))
    }
}

impl Configure {
    fn line(self) -> Option<String> {
        let autoreconf = "autoreconf --force --install";
        match self {
            Self::Committed => None,
            Self::Autoreconf => Some(autoreconf.to_owned()),
            // A script may want the network, or be for something else, where autoreconf is enough.
            Self::Script(name) => Some(format!(
                "NOCONFIGURE=1 {} && [ -n \"$(find configure -newer \"$DEBWRIGHT_BUILD_DIR/../source/.git/HEAD\")\" ] || {autoreconf}",
                start(name)
            )),
        }
    }
}
