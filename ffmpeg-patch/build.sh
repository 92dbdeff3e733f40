#!/usr/bin/env bash
# Builds FFmpeg with the avdenoise filter, incrementally.
#
#   FFMPEG=9.0|8.1|7.1   the pinned release to download (9.0)
#   FFMPEG_SRC=DIR       an unpatched tree to use instead; it is only read
#   FLAVOUR=full|lean    full: build/bin/ffmpeg; lean: build/ffmpeg-RELEASE-lean/ffmpeg (full)
#   LINK=static|shared   how to link libavdenoise (static)
#   PKG_CONFIG_PATH      the directory of avdenoise.pc
#   CUDA=auto|no         no: do not download the headers for CUDA frames (auto)
#   CONFIGURE_FLAGS      more flags for FFmpeg's configure, separated by spaces
#   JOBS                 parallel compile jobs (all cores)
#   BUILD_DIR            replaces build/
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source-path=SCRIPTDIR
source "$patch_dir/flavours.sh"

release=${FFMPEG:-9.0} flavour=${FLAVOUR:-full} link=${LINK:-static}
[[ $release =~ ^[0-9]+\.[0-9]+$ ]] || exit_with_error "FFMPEG must be 9.0, 8.1 or 7.1, not '$release'"
[[ $flavour == full || $flavour == lean ]] || exit_with_error "FLAVOUR must be full or lean, not '$flavour'"
[[ $link == static || $link == shared ]] || exit_with_error "LINK must be static or shared, not '$link'"
work_dir=$build_dir/ffmpeg-$release-$flavour

# Succeeds if the stamp $1 does not contain the text $2.
is_stamp_stale() { [[ ! -f $work_dir/$1.stamp || $(<"$work_dir/$1.stamp") != "$2" ]]; }
write_stamp() { printf '%s\n' "$2" >"$work_dir/$1.stamp"; }

get_library_dir() { (cd -- "$(pkg-config --variable="$1" avdenoise | sed 's/\\\(.\)/\1/g')" && pwd); }

prepare_source() {
    local tree=$1 series_dir staging_dir=$work_dir/patched file
    [[ ! -e $tree/config.h ]] || exit_with_error "$tree contains a build; run 'make distclean' there first"
    if is_stamp_stale source "$tree"; then rm -rf "$work_dir"; fi
    if [[ -n ${FFMPEG_SRC:-} ]]; then
        series_dir=$("$patch_dir/series.sh" "$tree" "$work_dir/patches")
    else
        series_dir=$("$patch_dir/series.sh" "$release")
    fi
    mkdir -p "$work_dir/src"
    cp -Rpu "$tree"/* "$work_dir/src"
    chmod -R u+w "$work_dir/src"
    write_stamp source "$tree"

    # Patch a copy, so that only files whose content has changed get a new mtime.
    rm -rf "$staging_dir"
    copy_patched_files "$tree" "$staging_dir" "$series_dir"/*.patch
    cat "$series_dir"/*.patch | patch -p1 --silent -d "$staging_dir"
    (cd "$staging_dir" && find . -type f) | while IFS= read -r file; do
        copy_if_changed "$staging_dir/$file" "$work_dir/src/$file"
    done
    rm -rf "$staging_dir"
}

# Dependencies are staged under deps/ and referenced by relative paths, because
# configure splits flags at spaces. $1: package, $2: version, $3: libraries.
write_pc_file() {
    printf 'Name: %s\nDescription: %s\nVersion: %s\nCflags: -Ideps/include\nLibs: %s\n' \
        "$1" "$1" "$2" "$3" >"$work_dir/deps/$1.pc"
}

# Only the library that LINK selects is put on the linker's search path.
stage_library() {
    local pkg_config_flags=()
    if [[ $link == static ]]; then pkg_config_flags=(--static); fi
    mkdir -p "$work_dir/deps/include" "$work_dir/deps/lib"
    rm -f "$work_dir"/deps/lib/* "$work_dir"/deps/*.pc
    ln -s "$library" "$work_dir/deps/lib/"
    copy_if_changed "$(get_library_dir includedir)/avdenoise.h" "$work_dir/deps/include/avdenoise.h"
    write_pc_file avdenoise "$(pkg-config --modversion avdenoise)" \
        "-Ldeps/lib $(pkg-config "${pkg_config_flags[@]}" --libs-only-l --libs-only-other avdenoise)"
}

stage_cuda_headers() {
    local tree
    if [[ ${CUDA:-auto} == no ]] || pkg-config --exists 'ffnvcodec >= 12.1.14.0'; then return; fi
    if tree=$("$patch_dir/fetch.sh" ffnvcodec); then
        cp -Rpu "$tree/include/ffnvcodec" "$work_dir/deps/include"
        write_pc_file ffnvcodec "${tree##*-}" ''
    else
        log_message "no ffnvcodec headers: the filter can use CUDA, but will not accept CUDA frames"
    fi
}

configure_ffmpeg() {
    local flags extra_flags fingerprint
    mapfile -t flags < <("print_${flavour}_flags")
    flags+=(--enable-version3 --enable-libavdenoise --disable-doc --disable-debug --disable-ffplay)
    command -v nasm >/dev/null || flags+=(--disable-x86asm)
    read -ra extra_flags <<<"${CONFIGURE_FLAGS:-}"
    flags+=("${extra_flags[@]}")

    fingerprint="${flags[*]} $(cat src/configure deps/*.pc | cksum)"
    is_stamp_stale configure "$fingerprint" || return 0
    log_message "configuring FFmpeg in $work_dir"
    rm -f configure.stamp ffmpeg_g ffprobe_g
    src/configure "${flags[@]}" >configure.log || {
        cat configure.log >&2
        exit_with_error "configure failed; see $work_dir/ffbuild/config.log"
    }
    write_stamp configure "$fingerprint"
}

compile_ffmpeg() {
    local fingerprint run_path=${LD_RUN_PATH:-}
    # FFmpeg's Makefile has no dependency from the programs to the library.
    fingerprint="$library $(cksum <"$library")"
    if is_stamp_stale library "$fingerprint"; then rm -f ffmpeg_g ffprobe_g; fi
    write_stamp library "$fingerprint"

    if [[ $link == shared ]]; then run_path=${library%/*}${run_path:+:$run_path}; fi
    # Variables of a parent make, such as FFMPEG or LINK, must not reach FFmpeg's Makefile.
    env -u MAKEFLAGS -u MFLAGS ${run_path:+"LD_RUN_PATH=$run_path"} \
        make -j"${JOBS:-$(nproc)}" --no-print-directory ffmpeg ffprobe >&2
}

pkg-config --exists avdenoise || exit_with_error "pkg-config cannot find avdenoise; set PKG_CONFIG_PATH"
library=$(get_library_dir libdir)/libavdenoise.a
if [[ $link == shared ]]; then library=${library%.a}.so; fi
[[ -f $library ]] || exit_with_error "LINK=$link needs $library"

if [[ -n ${FFMPEG_SRC:-} ]]; then
    source_tree=$(cd -- "$FFMPEG_SRC" && pwd) || exit_with_error "FFMPEG_SRC is not a directory"
else
    source_tree=$("$patch_dir/fetch.sh" "$release") ||
        exit_with_error "unpack FFmpeg $release yourself and set FFMPEG_SRC to its directory"
fi

prepare_source "$source_tree"
stage_library
stage_cuda_headers
cd "$work_dir"
export PKG_CONFIG_PATH=$work_dir/deps${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
configure_ffmpeg
compile_ffmpeg

if [[ $flavour == full ]]; then
    mkdir -p "$build_dir/bin"
    # Replaced, not overwritten: the old program may be running.
    cp --remove-destination ffmpeg ffprobe "$build_dir/bin"
    log_message "built $build_dir/bin/ffmpeg"
else
    log_message "built $work_dir/ffmpeg"
fi
