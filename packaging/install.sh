#!/usr/bin/env bash
# Installs what build.sh made. The Makefile runs it and sets its variables.
set -euo pipefail

build_directory=build/library
bindir=${BINDIR:-$PREFIX/bin} libdir=${LIBDIR:-$PREFIX/lib} includedir=${INCLUDEDIR:-$PREFIX/include}
for directory in "$bindir" "$libdir" "$includedir"; do
    if [[ $directory != /* ]]; then
        echo "install: '$directory' must be an absolute path" >&2
        exit 1
    fi
done

# An unchanged file keeps its modification time, so that its dependents are not rebuilt.
install_file() { install -C -D -m "$1" -- "$2" "${DESTDIR:-}$3"; }

# Paths under the prefix are written relative to it, and escaped as pkg-config requires.
format_pc_path() {
    local path=$1
    if [[ $path == "$PREFIX"/* ]]; then
        printf '%s' "\${prefix}"
        path=${path#"$PREFIX"}
    fi
    printf '%s\n' "$path" | sed "s/[[:space:]\\\\\"'#]/\\\\&/g"
}

pc_file=$(mktemp)
trap 'rm -f "$pc_file"' EXIT
version=$(<"$build_directory/version")
cat >"$pc_file" <<END
prefix=$(format_pc_path "$PREFIX")
libdir=$(format_pc_path "$libdir")
includedir=$(format_pc_path "$includedir")

Name: avdenoise
Description: A fast GPU video denoiser
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -lavdenoise
Libs.private: $(<"$build_directory/system-libraries")
END

install_file 644 "$pc_file" "$libdir/pkgconfig/avdenoise.pc"
install_file 644 include/avdenoise.h "$includedir/avdenoise.h"
install_file 644 "$build_directory/libavdenoise.a" "$libdir/libavdenoise.a"
install_file 755 "$build_directory/libavdenoise.so.$version" "$libdir/libavdenoise.so.$version"
find "$build_directory" -type l -exec cp -Pf -t "${DESTDIR:-}$libdir" {} +
if [[ -f $build_directory/avdenoise ]]; then install_file 755 "$build_directory/avdenoise" "$bindir/avdenoise"; fi
