//! The shell lines that drive each build system.

use debwright_model::Architecture;

use super::arguments::shell_word;
use super::configure::{ConfigureScript, script_command};
use super::makefile::Makefile;
use super::system::{BuildSystem, Configure};
use super::{cross, own_packaging};

/// CMake does not read CPPFLAGS, so they are added to the other flags. CMake's progress messages
/// are off, because it starts a process for each, which takes as long as a cached compilation. The
/// log shows the commands instead.
const CMAKE_CONFIGURE: &str = "CFLAGS=\"$CFLAGS $CPPFLAGS\" CXXFLAGS=\"$CXXFLAGS $CPPFLAGS\" \
    cmake -S . -B \"$DEBWRIGHT_BUILD_DIR\" \
    --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=\"$PREFIX\" \
    -DCMAKE_INSTALL_LIBDIR=\"${LIBDIR#\"$PREFIX\"/}\" -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_VERBOSE_MAKEFILE=ON \
    -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON $([ \"$PREFIX\" != /usr ] || \
    echo -DCMAKE_INSTALL_SYSCONFDIR=/etc -DCMAKE_INSTALL_LOCALSTATEDIR=/var)";
const CMAKE_TEST: &str =
    "cd \"$DEBWRIGHT_BUILD_DIR\" && ctest --output-on-failure --no-tests=error";

const MESON_CONFIGURE: &str = "meson setup \"$DEBWRIGHT_BUILD_DIR\" --buildtype=plain \
    --wrap-mode=nodownload --prefix=\"$PREFIX\" --libdir=\"$LIBDIR\"";
const MESON_TEST: &str = "cd \"$DEBWRIGHT_BUILD_DIR\"; \
    [ \"$(meson introspect --tests)\" != '[]' ] || { echo No tests were found >&2; exit 1; }; \
    meson test --print-errorlogs --num-processes \"$DEBWRIGHT_JOBS\"";

const AUTORECONF: &str = "autoreconf --force --install";

/// The facts about the project's build files and its target that the lines depend on.
#[derive(Default)]
pub struct Survey {
    pub makefile: Makefile,
    pub configure_script: ConfigureScript,
    /// The architecture to build for, if it differs from that of the build machine.
    pub cross: Option<&'static Architecture>,
    /// The value of `build.test`.
    pub test: Option<bool>,
}

/// The shell lines of a build. Each runs in the directory with the build file.
pub struct Lines {
    /// These lines find the tools and libraries, and do not compile any of the project.
    pub configure: Vec<String>,
    /// These lines compile the project. The last line installs it.
    pub compile: Vec<String>,
}

impl BuildSystem {
    /// Returns the lines of a build. The config's arguments come last, so that they take
    /// precedence.
    pub fn lines(self, args: &[String], run: &[String], survey: &Survey) -> Lines {
        let mut words = self.cross_arguments(survey);
        for arg in args {
            words += &format!(" {}", shell_word(arg));
        }
        match self {
            Self::Custom => Lines { configure: Vec::new(), compile: run.to_vec() },
            Self::Debian => Lines {
                configure: own_packaging::debian_checks(survey.cross),
                compile: own_packaging::debian_build(survey.cross, survey.test),
            },
            Self::CPack => {
                let mut lines = Self::CMake.lines(args, run, survey);
                // CPack installs the project by itself.
                lines.compile.pop();
                lines.compile.push(own_packaging::CPACK.to_owned());
                lines
            }
            Self::CMake => Lines {
                configure: vec![format!("{CMAKE_CONFIGURE}{words}")],
                compile: vec![
                    "cmake --build \"$DEBWRIGHT_BUILD_DIR\" --parallel \"$DEBWRIGHT_JOBS\"".into(),
                    "cmake --install \"$DEBWRIGHT_BUILD_DIR\"".into(),
                ],
            },
            Self::Meson => {
                let mut configure = Vec::new();
                if let Some(target) = survey.cross {
                    configure.push(cross::write_meson_cross_file(target));
                }
                configure.push(format!("{MESON_CONFIGURE}{words}"));
                let compile = vec![
                    "ninja -C \"$DEBWRIGHT_BUILD_DIR\" -j \"$DEBWRIGHT_JOBS\"".into(),
                    "meson install -C \"$DEBWRIGHT_BUILD_DIR\" --no-rebuild".into(),
                ];
                Lines { configure, compile }
            }
            Self::Autotools(origin) => {
                let mut configure = Vec::new();
                if let Some(generate) = origin.generating_line() {
                    configure.push(generate);
                }
                configure.push(survey.configure_script.command() + &words);
                let compile = vec![
                    "make -j \"$DEBWRIGHT_JOBS\"".into(),
                    "make install DESTDIR=\"$DESTDIR\"".into(),
                ];
                Lines { configure, compile }
            }
            Self::Make => Lines {
                configure: Vec::new(),
                compile: vec![
                    self.make_line("-j \"$DEBWRIGHT_JOBS\"", args, survey),
                    self.make_line("install DESTDIR=\"$DESTDIR\"", args, survey),
                ],
            },
        }
    }

    fn make_line(self, words: &str, args: &[String], survey: &Survey) -> String {
        survey.makefile.command(&format!("{words}{}", self.cross_arguments(survey)), args)
    }

    /// Returns the arguments for cross-compiling, with a leading space.
    fn cross_arguments(self, survey: &Survey) -> String {
        let Some(target) = survey.cross else { return String::new() };
        match self {
            Self::CMake => cross::cmake_arguments(target),
            Self::Meson => cross::MESON_ARGUMENTS.to_owned(),
            Self::Autotools(_) if survey.configure_script.accepts_host() => {
                cross::CONFIGURE_ARGUMENTS.to_owned()
            }
            Self::Make => cross::MAKE_ARGUMENTS.to_owned(),
            Self::Autotools(_) | Self::Custom | Self::Debian | Self::CPack => String::new(),
        }
    }

    /// Returns the line that runs the project's own tests.
    pub(crate) fn test_line(self, args: &[String], survey: &Survey) -> Option<String> {
        let line = match self {
            Self::Custom | Self::Debian => return None,
            Self::CMake | Self::CPack => CMAKE_TEST.to_owned(),
            Self::Meson => MESON_TEST.to_owned(),
            // VERBOSE makes automake print the logs of the tests that fail.
            Self::Autotools(_) => "make check VERBOSE=1".to_owned(),
            Self::Make => self.make_line("check", args, survey),
        };
        // The tests must not install anything into the staging tree.
        Some(format!("unset DESTDIR; {line}"))
    }
}

impl Configure {
    /// Returns the line that generates `configure`, unless that script is committed.
    fn generating_line(self) -> Option<String> {
        match self {
            Self::Committed => None,
            Self::Autoreconf => Some(AUTORECONF.to_owned()),
            // The project's script may need the network, or may have another purpose. If it does
            // not write `configure`, autoreconf is often enough.
            Self::Script(name) => Some(format!(
                "NOCONFIGURE=1 {} && \
                 [ -n \"$(find configure -newer \"$DEBWRIGHT_BUILD_DIR/../source/.git/HEAD\")\" ] \
                 || {AUTORECONF}",
                script_command(name)
            )),
        }
    }
}
