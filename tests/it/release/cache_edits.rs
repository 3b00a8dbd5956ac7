//! A property of the compile cache: after any edit, a warm build is identical to a cold build.
//!
//! Each seed applies every kind of edit in a random order. Odd seeds use Clang.
//! `DEBWRIGHT_CACHE_SEEDS=FROM..TO` picks other seeds.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::cache::cache;
use crate::support::library::Library;

/// `first` comes before `second` on the include path, and both come after `generated` and `$SDK`.
const MAKEFILE: &str = r#"CPPFLAGS += -Igenerated -I$(SDK)/include -Ifirst -Isecond
CFLAGS += -fPIC
OBJECTS = $(patsubst %.c,%.o,$(wildcard *.c)) table.o preprocessed.o
libtiny.so.1: $(OBJECTS)
	$(CC) $(LDFLAGS) -shared -Wl,-soname,$@,-z,noexecstack -o $@ $(sort $^)
$(OBJECTS): | generate
generate:
	mkdir -p generated; sh generate.sh
table.o: table.s
	$(CC) -c table.s
wrapped.o: CC := ccache $(SDK)/bin/wrapper
local.o: CC := ccache ./wrapper
defined.o: CPPFLAGS += -DVALUE=0 @flags
optimised.o: CFLAGS += -O0
install: libtiny.so.1
	install -D -t $(DESTDIR)$(LIBDIR) libtiny.so.1
"#;

const FILES: [(&str, &str); 25] = [
    ("lib/Makefile", MAKEFILE),
    ("lib/generate.sh", "echo '#define GENERATED 0' >generated/made.h\n"),
    ("lib/flags", "-DFROM_FILE=0\n"),
    ("lib/plain.c", "#include \"plain.h\"\nint plain(void) { return PLAIN + inlined() + 0; }\n"),
    ("lib/second/plain.h", "#define PLAIN 0\nstatic inline int inlined(void) { return 0; }\n"),
    ("lib/hidden.c", "#include <a.h>\n#include <b.h>\n#include <c.h>\nint hidden[] = {A, B, C};\n"),
    ("lib/second/a.h", "#define A 0\n"),
    ("lib/second/b.h", "#define B 0\n"),
    ("lib/second/c.h", "#define C 0\n"),
    ("lib/unity.c", "#include <part.c>\n"),
    ("lib/second/part.c", "int part = 0;\n"),
    (
        "lib/asks.c",
        "#if __has_include(<x.h>)\nint x;\n#endif\n#if __has_include(<y.h>)\nint y;\n#endif\n\
         #if __has_include(<z.h>)\nint z;\n#endif\nint asks;\n",
    ),
    ("lib/made.c", "#include <made.h>\n#include <sdk.h>\nint made[] = {GENERATED, SDK};\n"),
    ("lib/included.c", "__asm__(\".data\\n.inc\" \"lude \\\"inline.inc\\\"\\n.text\");\n"),
    ("lib/inline.inc", ".long 0\n"),
    ("lib/embedded.c", "__asm__(\".data\\n.incbin \\\"blob\\\"\\n.text\");\n"),
    ("lib/table.s", ".data\n.include \"table.inc\"\n"),
    ("lib/preprocessed.S", ".data\n.include \"table.inc\"\n"),
    ("lib/table.inc", ".long 0\n"),
    ("lib/wrapped.c", "int wrapped = WRAPPED;\n"),
    ("lib/local.c", "int local = LOCAL;\n"),
    ("lib/wrapper", "#!/bin/sh\nexec $REAL_CC -DLOCAL=$(cat blob) \"$@\"\n"),
    ("lib/defined.c", "int defined[] = {VALUE, FROM_FILE};\n"),
    ("lib/optimised.c", "int optimised(int n) { return n ? n * optimised(n - 1) : 1; }\n"),
    ("sdk/bin/wrapper", "#!/bin/sh\nexec $SDK/bin/real \"$@\"\n"),
];

/// Shell commands that run in the clone. `$N` is one random digit, so each file keeps its size.
const EDITS: [&str; 26] = [
    r#"sed -i "s/+ [0-9];/+ $N;/" plain.c"#,
    r#"sed -i "s/PLAIN [0-9]/PLAIN $N/" second/plain.h"#,
    "sed -i 's/{ return/{  return/' plain.c",
    r"sed -i 's|int inlined|int /* moves columns */ inlined|' second/plain.h",
    "echo '// a comment' >>second/plain.h",
    "sed -i '1i // moves lines' second/plain.h",
    r##"echo "#define A $N" >first/a.h"##,
    "rm -f first/a.h first/part.c",
    r#"echo "echo '#define B $N' >generated/b.h" >>generate.sh"#,
    r##"echo "#define C $N" >../sdk/include/c.h"##,
    r#"echo "int part = $N;" >first/part.c"#,
    "touch first/x.h",
    "echo 'touch generated/y.h' >>generate.sh",
    "touch ../sdk/include/z.h",
    r#"sed -i "s/GENERATED [0-9]/GENERATED $N/" generate.sh"#,
    r##"echo "#define SDK $N" >../sdk/include/sdk.h; touch -d 2020-01-01 ../sdk/include/sdk.h"##,
    r#"echo ".long $N" >inline.inc"#,
    r#"echo ".long $N" >table.inc"#,
    r"echo $N >blob",
    r#"sed -i "s/WRAPPED=[0-9]/WRAPPED=$N/" ../sdk/bin/real"#,
    r#"sed -i "s/VALUE=[0-9]/VALUE=$N/" Makefile"#,
    r#"echo "-DFROM_FILE=$N" >flags"#,
    "sed -i 's/+= -O0/+= -O2/' Makefile",
    "sed -i 's/-Ifirst -Isecond/-Isecond -Ifirst/' Makefile",
    r##"mkdir -p other; echo "#define A $N" >other/a.h; ln -sf ../other/a.h first/a.h"##,
    r#"echo "int more_$N;" >more.c"#,
];

fn project(compiler: &str) -> Library {
    let lib = Library::quick();
    for (path, text) in FILES {
        lib.write(path, text);
    }
    lib.write("sdk/bin/real", "#!/bin/sh\nexec $REAL_CC -DWRAPPED=0 \"$@\"\n");
    lib.write("sdk/include/sdk.h", "#define SDK 0\n");
    lib.sh("echo 0 >lib/blob; mkdir lib/first; touch lib/first/.keep");
    lib.sh("chmod +x sdk/bin/* lib/wrapper; touch -d 2020-01-01 sdk/include/sdk.h");
    lib.use_build_system(&[], "");
    let sdk = lib.path("sdk");
    lib.set(
        "project.tiny.build",
        &format!(
            "read_only = ['sdk']\n\
             env = {{ SDK = {sdk:?}, CC = '{compiler}', REAL_CC = '/usr/bin/{compiler}' }}"
        ),
    );
    lib.set("project.tiny.verify", "abi = 'off'");
    lib.set("project.tiny.package", "split = false\nauto_depends = false\ncompression = 'gzip:1'");
    lib
}

/// Releases after each edit, and compares the packages with those of a build without the cache.
fn check_edits(seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let lib = project(if seed.is_multiple_of(2) { "gcc" } else { "clang" });
    let mut edits = EDITS;
    edits.shuffle(&mut random);
    lib.release("");

    let mut hits = 0;
    for (index, edit) in edits.iter().enumerate() {
        lib.push("Edit", &format!("N={}; {edit}", random.gen_range(1..=9)));
        let warm = lib.release("--force");
        hits += cache(&warm)["hits"].as_u64().unwrap();
        let cold = lib.run(&format!("--json reproduce {}", warm["run"])).json();
        assert_eq!(cold["identical"], true, "seed {seed}, after {:#?}", &edits[..=index]);
    }
    assert!(hits >= 3 * EDITS.len() as u64, "the cache served only {hits} compilations");
}

#[test]
fn a_warm_build_equals_a_cold_build_after_every_kind_of_edit() {
    let seeds = std::env::var("DEBWRIGHT_CACHE_SEEDS").unwrap_or("0..2".to_owned());
    let (from, to) = seeds.split_once("..").expect("a range such as 0..20");
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        check_edits(seed);
    }
}
