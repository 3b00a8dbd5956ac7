//! Debug symbols from the pool, served by elfutils' debuginfod as in
//! docs/guides/debug-a-core-dump.md.

use crate::support::library::Library;

#[test]
fn gdb_reads_a_core_of_a_nightly_that_the_repository_has_dropped() {
    let library = Library::new();
    library.set("apt", "keep = 1");
    let link = r#"find "$DEBWRIGHT_APT_DIR" -name '*.deb' -exec cp -lft symbols {} +"#;
    library.set("apt", &format!("after_publish = '''mkdir -p symbols; {link}'''"));
    library.append("lib/tiny.c", "static int peek(volatile int *where) { return *where; }\n");
    library.push("Add a crash", "echo 'int tiny_crash(int *p) { return peek(p) + 1; }' >>tiny.c");

    // A customer gets a core dump from the first release.
    let package = library.release("")["packages"][0]["path"].take();
    library.sh(&format!(
        "dpkg-deb -x {package} customer
        directory=$(dirname \"$(find \"$PWD/customer\" -name libtiny.so.1)\")
        echo 'int tiny_crash(int *); int main() {{ return tiny_crash(0); }}' |
            cc -xc - -xnone \"$directory/libtiny.so.1\" -Wl,-rpath,\"$directory\" -o program
        gdb -batch -ex run -ex 'generate-core-file core' ./program"
    ));

    // The repository drops that release, and its library alone does not name the static function.
    library.release("--force");
    library.release("--force");
    library.json("repo prune --now");
    assert_eq!(library.sh("find state/apt/pool -name '*1918*'"), "");
    library
        .try_sh("gdb -batch -ex bt program core")
        .ok()
        .stdout_has("tiny_crash")
        .never_prints("peek");

    // debuginfod listens on every address, so it gets a network that has only loopback.
    library.write(
        "session",
        "ip link set lo up
        debuginfod -U -d symbols.sqlite symbols 2>debuginfod.err & server=$!
        trap 'kill $server' EXIT
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        id=$(readelf -n $(find customer -name libtiny.so.1.0) | sed -n 's/.*Build ID: //p')
        symbols_url=$DEBUGINFOD_URLS/buildid/$id/debuginfo
        timeout 150 sh -c \"until curl -sfo /dev/null $symbols_url; do sleep 0.2; done\"
        gdb -batch -iex 'set debuginfod enabled on' -ex bt program core",
    );
    let trace = library.try_sh("unshare --map-root-user --net bash -e session").ok();
    trace.stdout_has("peek (where=0x0) at ").stdout_has("tiny.c:3");
}
