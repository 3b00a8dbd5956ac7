#!/bin/sh
# Runs CPack on a finished CMake build, and leaves its packages in $DESTDIR.
#
# debwright sets their version afterwards. It has put the changelog and the maintainer's name next
# to this script.
set -eu
staging=$DESTDIR
work=${0%/*}
unset DESTDIR
cd "$DEBWRIGHT_BUILD_DIR"
if [ ! -f CPackConfig.cmake ]; then
    echo 'error: package.from is "cpack", but the project does not include(CPack)' >&2
    exit 1
fi

# The project's settings win, except where a client would get no dependencies or no linker entry.
cat >"$work/cpack.cmake" <<'END'
include("$ENV{DEBWRIGHT_BUILD_DIR}/CPackConfig.cmake")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
unset(CPACK_OUTPUT_FILE_PREFIX)
if(NOT CPACK_DEBIAN_PACKAGE_MAINTAINER AND NOT CPACK_PACKAGE_CONTACT)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/maintainer" CPACK_PACKAGE_CONTACT)
endif()
if(NOT CPACK_PACKAGING_INSTALL_PREFIX AND NOT CPACK_SET_DESTDIR)
  set(CPACK_PACKAGING_INSTALL_PREFIX "$ENV{PREFIX}")
endif()
if(DEFINED ENV{DEB_HOST_ARCH} AND NOT CPACK_DEBIAN_PACKAGE_ARCHITECTURE STREQUAL "all")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE "$ENV{DEB_HOST_ARCH}")
endif()
END
cpack --config "$work/cpack.cmake" -G DEB -B "$work/cpack"

number=0
for package in "$work"/cpack/*.deb "$work"/cpack/*.ddeb; do
    [ -f "$package" ] || continue
    number=$((number + 1))
    tree=$work/cpack/$number
    name=$(dpkg-deb --field "$package" Package)
    dpkg-deb --raw-extract "$package" "$tree"
    documents=usr/share/doc/$name
    if [ "${name%-dbgsym}" = "$name" ] && [ ! -L "$tree/$documents" ]; then
        changelog=$documents/changelog.Debian.gz
        install -D -m 644 "$work/changelog.gz" "$tree/$changelog"
        touch "$tree/DEBIAN/md5sums"
        sums=$(grep -vF "  $changelog" "$tree/DEBIAN/md5sums" || :; cd "$tree"; md5sum "$changelog")
        printf '%s\n' "$sums" >"$tree/DEBIAN/md5sums"
    fi
    dpkg-deb --root-owner-group -Zxz --build "$tree" "$staging/$number.deb"
done
