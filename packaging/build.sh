#!/usr/bin/env bash
# Builds the libraries and the command line into build/library. The Makefile runs it and sets its variables.
set -euo pipefail

# Incremented whenever a program built against the old header would break.
abi_version=0
version=$(sed -n '/^version = "\(.*\)"$/ { s//\1/p; q }' Cargo.toml)

mkdir -p "${CARGO_TARGET_DIR:-target}"
target_dir=$(cd -- "${CARGO_TARGET_DIR:-target}" && pwd)
artifacts=$target_dir${CARGO_BUILD_TARGET:+/$CARGO_BUILD_TARGET}/$PROFILE
if [[ $PROFILE == dev ]]; then artifacts=${artifacts%dev}debug; fi
output=build/library

read -ra cargo_flags <<<"$CARGOFLAGS"
cargo_flags+=(--target-dir "$target_dir" --profile "$PROFILE" --no-default-features --features "$FEATURES")
read -ra compiler <<<"$CC ${LDFLAGS:-}"

build_static() {
    local functions section registries=()
    "$CARGO" rustc "${cargo_flags[@]}" --lib --crate-type staticlib -- \
        --print "native-static-libs=$artifacts/avdenoise.libs"
    cp "$artifacts/avdenoise.libs" "$output/system-libraries"

    # Rust's archive exports its whole runtime, which clashes with any other Rust library's.
    # So it becomes one object, without unused code, in which only the C API is global.
    # --whole-archive: CubeCL registers its IR operations in linkme sections that no symbol refers to.
    mapfile -t functions < <(sed -n 's/^[a-z].*[ *]\(avdenoise_[a-z_]*\)(.*/\1/p' include/avdenoise.h)
    "$LD" -r --gc-sections --force-group-allocation "${functions[@]/#/--require-defined=}" \
        --whole-archive "$artifacts/libavdenoise.a" -o "$output/avdenoise.o"
    "$OBJCOPY" --remove-section=.llvmbc --remove-section=.llvmcmd "$output/avdenoise.o"
    # A linker would merge those sections with the equally named ones of another library that uses CubeCL.
    for section in $("$NM" --undefined-only "$output/avdenoise.o" | sed -n 's/.* __start_\(linkm[e2]_\)/\1/p'); do
        registries+=("--rename-section=$section=avdenoise_$section")
        registries+=("--redefine-sym=__start_$section=__start_avdenoise_$section")
        registries+=("--redefine-sym=__stop_$section=__stop_avdenoise_$section")
    done
    "$OBJCOPY" "${registries[@]}" "$output/avdenoise.o"
    # The discarded code leaves its weak references as strong ones, which no C library has to define.
    "$NM" --undefined-only --format=just-symbols "$output/avdenoise.o" >"$output/undefined"
    "$OBJCOPY" "${functions[@]/#/--keep-global-symbol=}" --strip-unneeded-symbols="$output/undefined" "$output/avdenoise.o"
    "$AR" rcsD "$output/libavdenoise.a" "$output/avdenoise.o"
}

build_shared() {
    local system_libraries soname=libavdenoise.so.$abi_version
    read -ra system_libraries <<<"$(<"$output/system-libraries")"
    # nodelete: threads and their destructors can outlive dlclose().
    "${compiler[@]}" -shared -Wl,-soname,"$soname",-z,nodelete,-z,defs,--gc-sections,--as-needed \
        -Wl,--version-script=packaging/exports.map "$output/avdenoise.o" "${system_libraries[@]}" \
        -o "$output/libavdenoise.so.$version"
    ln -s "libavdenoise.so.$version" "$output/$soname"
    ln -s "$soname" "$output/libavdenoise.so"
}

rm -rf "$output"
mkdir -p "$output"
echo "$version" >"$output/version"
build_static
build_shared
rm "$output/avdenoise.o" "$output/undefined"
if [[ " ${FEATURES//,/ } " == *" cli "* ]]; then
    "$CARGO" build "${cargo_flags[@]}" --bin avdenoise
    cp "$artifacts/avdenoise" "$output"
fi
