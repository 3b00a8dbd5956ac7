//! The source of a small kernel module for DKMS.

use crate::TestDir;

const CONFIG: &str = r#"PACKAGE_NAME="tiny"
PACKAGE_VERSION="1.0"
BUILT_MODULE_NAME[0]="tiny"
DEST_MODULE_LOCATION[0]="/updates/dkms"
AUTOINSTALL="yes"
"#;

const SOURCE: &str = r#"#include <linux/module.h>
#include "include/tiny.h"
MODULE_LICENSE("Dual MIT/GPL");
"#;

/// Writes the module `tiny` 1.0 into `source/module`, and makes `source/build.sh` install it.
pub fn add(directory: &TestDir, source: &str) {
    let files = [
        ("dkms.conf", CONFIG),
        ("Makefile", "obj-m := tiny.o\n"),
        ("tiny.c", SOURCE),
        ("include/tiny.h", ""),
    ];
    for (name, text) in files {
        directory.write(&format!("{source}/module/{name}"), text);
    }
    directory.append(
        &format!("{source}/build.sh"),
        "mkdir -p \"$DESTDIR/usr/src\"; cp -r module \"$DESTDIR/usr/src/tiny-1.0\"\n",
    );
}
