//! The same changes of types are found, and no others, however the debug info is written.

use super::*;

/// Each `OLD(a, b)` is `a` at first, and `b` once the library is broken.
const HEADER: &str = r#"#include <string>
namespace gpu {
enum class Mode : long { Off = -1, On = OLD(5, 6), Far = 1L << 40 };
template <class T> struct Box { T one; OLD(, T two;) };
struct Base { int id; virtual ~Base(); virtual int OLD(first, second)(); virtual int OLD(second, first)(); };
struct Node : Base {
    struct Link;
    Node(int size);
    static int count;
    std::string name;
    Mode mode;
    Link *link;
    Box<short> *box;
    unsigned ready : OLD(1, 2), busy : 1;
    int Node::*field;
};
struct Node::Link { char grid[2][OLD(3, 4)]; };
struct Elsewhere;
extern OLD(int, long) total;
extern __thread OLD(int, double) mine;
}
typedef struct { union { int all; OLD(float, unsigned) part; }; } plain_t;
extern "C" {
int print(const char *format OLD(, MORE));
int twin_a(plain_t *), twin_b(gpu::Elsewhere *), rare(OLD(int, unsigned));
}
"#;
const ELSEWHERE: &str = "namespace gpu { struct Elsewhere { OLD(int, long) far; }; }\n";

const FIRST: &str = r#"#include "tiny.h"
#include <cstdlib>
namespace gpu {
Base::~Base() {}
int Base::first() { return 1; }
int Base::second() { return 2; }
Node::Node(int size) { id = size + link->grid[1][1] + box->one; }
int Node::count;
OLD(int, long) total;
__thread OLD(int, double) mine;
}
extern "C" {
int print(const char *format OLD(, MORE)) { return *format; }
int twin_a(plain_t *it) { return !it; }
int twin_b(gpu::Elsewhere *it) { return !it; }
int rare(OLD(int, unsigned) it) { if (it == 7) abort(); return it; }
static int real(OLD(char, short) it) { return it + 1; }
int other_name(OLD(char, short)) __attribute__((alias("real")));
}
"#;
const SECOND: &str = r#"#include "tiny.h"
#include "elsewhere.h"
namespace { gpu::Elsewhere kept; }
extern "C" long far(void) { return kept.far++; }
"#;

const CHANGES: &str = "  enum gpu::Mode:
    On changed from 5 to 6
  gpu::mine:
    its type changed from int to double
  gpu::total:
    its type changed from int to long int
  other_name:
    parameter 1 changed from char to short int
  print:
    its parameters changed from (char*) to (char*, ...)
  rare:
    parameter 1 changed from int to unsigned int
  struct gpu::Base:
    the virtual gpu::Base::first() moved from slot 2 to 3
    the virtual gpu::Base::second() moved from slot 3 to 2
  struct gpu::Box<short int>:
    its size changed from 2 to 4 bytes
    two is inserted at byte 2
  struct gpu::Elsewhere:
    its size changed from 4 to 8 bytes
    far changed from int to long int
  struct gpu::Node:
    busy moved from byte 72, bit 1 to byte 72, bit 2
  struct gpu::Node::Link:
    its size changed from 6 to 8 bytes
    grid changed from char[6] to char[8]
  struct plain_t:
    part changed from float to unsigned int";

fn write(tiny: &Tiny, is_broken: bool, compile: &str) {
    let pick = if is_broken { "b" } else { "a" };
    let macros = format!("#define MORE , ...\n#define OLD(a, b) {pick}\n");
    tiny.write("lib/tiny.h", macros + HEADER);
    let script = format!(
        r#"set -e; mkdir -p $DESTDIR$LIBDIR $DESTDIR$PREFIX/include; cp *.h $DESTDIR$PREFIX/include
        library=$DESTDIR$LIBDIR/libtiny.so.1
        compile() {{ "$@" -shared -fPIC -Wl,-soname,libtiny.so.1 -o $library first.cpp second.cpp; }}
        compile {compile}"#
    );
    tiny.write("lib/build.sh", script);
}

fn library() -> Tiny {
    let tiny = Tiny::new();
    tiny.set("verify", "install = false");
    for (name, text) in [("elsewhere.h", ELSEWHERE), ("first.cpp", FIRST), ("second.cpp", SECOND)] {
        tiny.write(&format!("lib/{name}"), text);
    }
    write(&tiny, false, "g++ -g -O2");
    tiny.release();
    tiny
}

#[test]
fn every_form_tells_the_same() {
    let tiny = library();
    let shared = "$DESTDIR/usr/lib/debug/.dwz/tiny.debug";
    let forms = [
        "g++ -gdwarf-2",
        "g++ -gdwarf-4 -O2 -fdebug-types-section",
        "g++ -gdwarf-5 -fdebug-types-section",
        "g++ -g -O2 -flto",
        &format!(
            "g++ -g -O2; cp $library twin; mkdir -p $(dirname {shared})
            dwz -m {shared} -M /usr/lib/debug/.dwz/tiny.debug $library twin"
        ),
    ];
    for form in forms {
        write(&tiny, true, form);
        let report = tiny.stopped();
        assert_eq!(report["abi"][0]["changed"].as_str().unwrap(), CHANGES, "{form}");
        write(&tiny, false, form);
        assert_check(&tiny.release(), "types", "passed", &["keeps the types"]);
    }
}

#[test]
fn each_version_of_a_symbol_has_its_own_type() {
    let tiny = Tiny::new();
    tiny.write("lib/map", "V1 { global: *; };\n");
    tiny.edit("lib/build.sh", "cc -g", "cc -g -Wl,--version-script=map");
    tiny.release();
    tiny.write("lib/map", "V1 { global: *; };\nV2 { global: tiny_old; } V1;\n");
    let both = r#"__attribute__((symver("tiny_old@V1"))) int before(void) { return 1; }
        __attribute__((symver("tiny_old@@V2"))) int after(long by) { return by; }"#;
    tiny.edit("lib/tiny.c", "int tiny_old(void) { return 1; }", both);
    assert_check(&tiny.release(), "types", "passed", &["keeps the types"]);
    tiny.edit("lib/tiny.c", "int before(void)", "double before(void)");
    assert_check(&tiny.stopped(), "types", "failed", &["tiny_old", "from int to double"]);
}

#[test]
fn what_is_damaged_is_neither_a_pass_nor_a_crash() {
    let tiny = Tiny::new();
    tiny.release();
    tiny.append(
        "lib/build.sh",
        "seq 100 >junk; objcopy --update-section .debug_info=junk \"$directory/$soname\"\n",
    );
    assert_check(&tiny.stopped(), "types", "failed", &["the new libtiny.so.1 cannot be read"]);
    tiny.run("release --accept-abi-break").ok();
    tiny.append("lib/tiny.c", "int tiny_more(void) { return 1; }\n");
    assert_check(&tiny.release(), "types", "warned", &["cannot be read"]);
}
