//! Debian's own build of libhsakmt, released by debwright and then used by a program.

use crate::support::debian;
use crate::support::library::Library;

#[test]
fn the_real_libhsakmt_is_released_installed_called_and_purged() {
    let lib = Library::new();
    let original = debian::download("libhsakmt1 libhsakmt-dev");
    let dependencies = debian::download("libdrm2 libdrm-amdgpu1 libdrm-common libnuma1");
    lib.sh(&format!(
        "cp -r {} original; cp -r {} dependencies",
        original.display(),
        dependencies.display()
    ));
    let stage = format!(
        r#"read_only = ["original"]
        run = ['for deb in {}/*.deb; do dpkg-deb -x "$deb" "$DESTDIR"; done',
            'cd "$DESTDIR"; rm -rf usr/share/doc usr/share/lintian']"#,
        lib.path("original").display()
    );
    lib.edit("config.toml", "run = [\"sh build.sh\"]", &stage);
    lib.edit("config.toml", "1.0.0", "6.2.0");
    lib.release("");

    lib.write(
        "call.c",
        r#"#include <hsakmt.h>
        #include <stdio.h>
        int main(void) {
            HsaVersionInfo version;
            /* It needs no GPU to report that the driver was never opened. */
            puts(hsaKmtGetVersion(&version) == HSAKMT_STATUS_KERNEL_IO_CHANNEL_NOT_OPENED
                ? "answered" : "confused");
        }"#,
    );
    let script = r#"
        dpkg -i dependencies/*.deb state/runs/1/packages/libhsakmt{1,-dev}_*.deb >/dev/null
        dpkg-query -Wf '${Version}\n' libhsakmt1
        ldconfig -p | grep -c 'libhsakmt.so.1 '
        cc call.c -I"$(dirname "$(dpkg -L libhsakmt-dev | grep '/hsakmt.h$')")" \
            -lhsakmt -o /tmp/call
        env -i /tmp/call
        dpkg --purge libhsakmt-dev libhsakmt1 >/dev/null
        ldconfig -p | grep -c libhsakmt || true"#;
    let ran = lib.in_root(&debian::bookworm(), script).ok();
    assert_eq!(ran.stdout, "6.2.0+1918-1\n1\nanswered\n0\n");
}
