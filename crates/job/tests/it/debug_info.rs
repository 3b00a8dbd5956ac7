//! The `types` gate with different formats of debug info, and with incomplete debug info.

use crate::fixture::Library;

/// Each `PICK(a, b)` is `a` in the original library, and `b` in the library with the ABI break.
const HEADER: &str = r#"#include <string>
namespace gpu {
enum class Mode : long { Off = -1, On = PICK(5, 6), Far = 1L << 40 };
template <class T> struct Box { T one; PICK(, T two;) };
struct Base {
    int id;
    virtual ~Base();
    virtual int PICK(first, second)();
    virtual int PICK(second, first)();
};
struct Node : Base {
    struct Link;
    Node(int size);
    static int count;
    std::string name;
    Mode mode;
    Link *link;
    Box<short> *box;
    unsigned ready : PICK(1, 2), busy : 1;
    int Node::*field;
};
struct Node::Link { char grid[2][PICK(3, 4)]; };
struct Elsewhere;
extern PICK(int, long) total;
extern __thread PICK(int, double) mine;
}
typedef struct { union { int all; PICK(float, unsigned) part; }; } plain_t;
extern "C" {
int print(const char *format PICK(, MORE));
int twin_a(plain_t *), twin_b(gpu::Elsewhere *), rare(PICK(int, unsigned));
}
"#;
const ELSEWHERE_HEADER: &str = "namespace gpu { struct Elsewhere { PICK(int, long) far; }; }\n";

const FIRST_SOURCE: &str = r#"#include "tiny.h"
#include <cstdlib>
namespace gpu {
Base::~Base() {}
int Base::first() { return 1; }
int Base::second() { return 2; }
Node::Node(int size) { id = size + link->grid[1][1] + box->one; }
int Node::count;
PICK(int, long) total;
__thread PICK(int, double) mine;
}
extern "C" {
int print(const char *format PICK(, MORE)) { return *format; }
int twin_a(plain_t *value) { return !value; }
int twin_b(gpu::Elsewhere *value) { return !value; }
int rare(PICK(int, unsigned) value) { if (value == 7) abort(); return value; }
static int real(PICK(char, short) value) { return value + 1; }
int other_name(PICK(char, short)) __attribute__((alias("real")));
}
"#;
const SECOND_SOURCE: &str = r#"#include "tiny.h"
#include "elsewhere.h"
namespace { gpu::Elsewhere kept; }
extern "C" long far(void) { return kept.far++; }
"#;

const CHANGES: &str = "  enum gpu::Mode, in tiny.h:
    On changed from 5 to 6
    old programs would still use the old value
  gpu::mine, in tiny.h:
    its type changed from int to double
    old programs would read and write the wrong bytes
  gpu::total, in tiny.h:
    its type changed from int to long int
    old programs would read and write the wrong bytes
  other_name:
    parameter 1 changed from char to short int
    old programs would pass arguments or read results in the wrong way
  print, in tiny.h:
    its parameters changed from (char*) to (char*, ...)
    old programs would pass arguments or read results in the wrong way
  rare, in tiny.h:
    parameter 1 changed from int to unsigned int
    old programs would pass arguments or read results in the wrong way
  struct gpu::Base, in tiny.h:
    the virtual gpu::Base::first() moved from slot 2 to 3
    the virtual gpu::Base::second() moved from slot 3 to 2
    old programs would call the wrong virtual function, or lack one that the library calls
  struct gpu::Box<short int>, in tiny.h:
    its size changed from 2 to 4 bytes
    two is inserted at byte 2
    old programs would allocate the wrong amount of memory for it, and read and write the wrong bytes
  struct gpu::Elsewhere, in elsewhere.h:
    its size changed from 4 to 8 bytes
    far changed from int to long int
    old programs would allocate the wrong amount of memory for it, and read and write the wrong bytes
  struct gpu::Node, in tiny.h:
    ready grew from 1 to 2 bits
    busy moved from byte 72, bit 1 to byte 72, bit 2
    old programs would read and write the wrong bytes
  struct gpu::Node::Link, in tiny.h:
    its size changed from 6 to 8 bytes
    grid changed from char[2][3] to char[2][4]
    old programs would allocate the wrong amount of memory for it, and read and write the wrong bytes
  struct plain_t, in tiny.h:
    part changed from float to unsigned int
    old programs would read and write the wrong bytes";

/// Which argument the macro `PICK` expands to.
enum Abi {
    Original,
    Broken,
}

/// Writes the header, and a build script in which `compiler` compiles and links the library.
fn write_header_and_build(library: &Library, abi: Abi, compiler: &str) {
    let pick = match abi {
        Abi::Original => "a",
        Abi::Broken => "b",
    };
    let macros = format!("#define MORE , ...\n#define PICK(a, b) {pick}\n");
    library.write("lib/tiny.h", macros + HEADER);
    let script = format!(
        r#"set -e; mkdir -p $DESTDIR$LIBDIR $DESTDIR$PREFIX/include; cp *.h $DESTDIR$PREFIX/include
        library=$DESTDIR$LIBDIR/libtiny.so.1
        compile() {{
            "$@" -shared -fPIC -Wl,-soname,libtiny.so.1 -o $library first.cpp second.cpp
        }}
        compile {compiler}"#
    );
    library.write("lib/build.sh", script);
}

fn released_cpp_library() -> Library {
    let mut library = Library::new();
    library.set("verify", "install = false");
    for (name, text) in [
        ("elsewhere.h", ELSEWHERE_HEADER),
        ("first.cpp", FIRST_SOURCE),
        ("second.cpp", SECOND_SOURCE),
    ] {
        library.write(&format!("lib/{name}"), text);
    }
    write_header_and_build(&library, Abi::Original, "g++ -g -O2");
    library.release();
    library
}

#[test]
fn every_debug_info_format_gives_the_same_changes() {
    let mut library = released_cpp_library();
    let shared = "$DESTDIR/usr/lib/debug/.dwz/tiny.debug";
    let compilers = [
        "g++ -gdwarf-2",
        "g++ -gdwarf-4 -O2 -fdebug-types-section",
        "g++ -gdwarf-5 -fdebug-types-section",
        "g++ -g -O2 -flto",
        &format!(
            "g++ -g -O2; cp $library twin; mkdir -p $(dirname {shared})
            dwz -m {shared} -M /usr/lib/debug/.dwz/tiny.debug $library twin"
        ),
    ];
    for compiler in compilers {
        write_header_and_build(&library, Abi::Broken, compiler);
        let report = library.rejected_release();
        assert_eq!(report.abi[0].changed.as_deref(), Some(CHANGES), "{compiler}");

        write_header_and_build(&library, Abi::Original, compiler);
        library.release().assert_passed("types", &["keeps the types"]);
    }
}

#[test]
fn partial_debug_info_skips_the_gate() {
    let mut library = Library::new();
    library.write("lib/other.c", "int other(int one) { return one; }\n");
    library.edit("lib/build.sh", "cc -g", "cc -g1 -fPIC -c other.c; cc -g other.o");
    library.release();
    library.edit("lib/other.c", "int one", "double one");
    library.release().assert_skipped("types", &["too little debug info", "other"]);
}

#[test]
fn a_source_file_that_loses_its_debug_info_stops_the_release_unless_a_header_declares_it() {
    for level in ["-g1", "-g0"] {
        let mut library = Library::new();
        for index in 0..20 {
            library.append("lib/tiny.c", &format!("int f{index}(void) {{ return {index}; }}\n"));
        }
        library.write("lib/other.c", "int other(int one) { return one; }\n");
        library.edit("lib/build.sh", "cc -g", "cc -g3 -fPIC -c other.c; cc -g other.o");
        library.release();
        library.edit("lib/build.sh", "-g3", level);
        let fragments = ["cannot be compared", "1 function (other)"];
        library.rejected_release().assert_failed("types", &fragments);

        library.edit("lib/build.sh", level, "-g3");
        library.append("lib/tiny.h", "int other(int one);\n");
        library.release();
        library.edit("lib/build.sh", "-g3", level);
        library.release().assert_passed("types", &["keeps the types"]);
        library.edit("lib/tiny.h", "int x;", "long w; int x;");
        library.rejected_release().assert_failed("types", &["struct point"]);
    }
}
