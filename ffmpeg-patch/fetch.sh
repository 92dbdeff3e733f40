#!/usr/bin/env bash
# Downloads, verifies and unpacks a pinned source tree, and prints its directory.
#
#   fetch.sh 9.0|8.1|7.1|ffnvcodec
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Debian's FFmpeg tarballs are identical to upstream's: these checksums are of files
# with a valid signature from the FFmpeg release key.
package=ffmpeg
case ${1:-} in
    9.0) version=9.0.2 suite=sid sha256=8c3850283eb25fa026482078a04051e0be17347b09ef81a0849bec15a96e002e ;;
    8.1) version=8.1.2 suite=sid sha256=464beb5e7bf0c311e68b45ae2f04e9cc2af88851abb4082231742a74d97b524c ;;
    7.1) version=7.1.5 suite=trixie sha256=de668509caf9e35e3cd162473441fdb29538c6d96ed080292b3cf9e6fc5d558f ;;
    ffnvcodec)
        package=nv-codec-headers version=12.1.14.0 suite=trixie
        sha256=0ca1a0c85b149646fa6ce4d600584507fdccf5a23d58e668d8701e89cee0c3fb
        ;;
    *) exit_with_error "unknown release '${1:-}': choose 9.0, 8.1 or 7.1" ;;
esac

tree=$build_dir/sources/$package-$version
if [[ -d $tree ]]; then
    printf '%s\n' "$tree"
    exit
fi

mkdir -p "$build_dir/sources"
work_dir=$(mktemp -d "$build_dir/sources/partial.XXXXXX")
trap 'rm -rf "$work_dir"' EXIT
tarball=$work_dir/${package}_$version.orig.tar.xz

download_from_upstream() {
    [[ $package == ffmpeg ]] &&
        curl --fail --silent --show-error --location --connect-timeout 15 \
            --output "$tarball" "https://ffmpeg.org/releases/ffmpeg-$version.tar.xz"
}

# A private source list does not modify the system's apt state and needs no root.
download_from_debian() {
    local mirror debian_version
    local apt_options=(
        -o "Dir::Etc::SourceList=$work_dir/sources.list" -o "Dir::Etc::SourceParts=$work_dir/none"
        -o "Dir::State::Lists=$work_dir/lists" -o "Dir::Cache=$work_dir/cache"
        -o "APT::Sandbox::User=$(id -un)"
    )
    command -v apt-get >/dev/null || return
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    if [[ -z $mirror ]]; then
        log_message "apt has no Debian mirror configured; 'apt-get update' may help"
        return 1
    fi

    log_message "downloading $package $version from Debian $suite"
    mkdir -p "$work_dir/none" "$work_dir/lists/partial" "$work_dir/cache"
    printf 'deb-src %s %s main\n' "$mirror" "$suite" >"$work_dir/sources.list"
    apt-get "${apt_options[@]}" -qq update >&2 || return
    debian_version=$(apt-cache "${apt_options[@]}" showsrc --only-source "$package" |
        sed -n "s/^Version: \(\([0-9]*:\)\?${version//./\\.}-.*\)/\1/p" | sed -n 1p)
    if [[ -z $debian_version ]]; then
        log_message "Debian $suite no longer has $package $version"
        return 1
    fi
    (cd "$work_dir" && apt-get "${apt_options[@]}" -qq source --download-only --tar-only \
        "$package=$debian_version" >&2)
}

download_from_upstream || download_from_debian || exit_with_error "cannot download $package $version"
[[ $(sha256sum <"$tarball") == "$sha256 "* ]] || exit_with_error "$package $version has the wrong SHA-256"

mkdir "$work_dir/tree"
tar -xf "$tarball" -C "$work_dir/tree" --strip-components=1 --no-same-owner
# A concurrent run may have created $tree already.
mv -T "$work_dir/tree" "$tree" 2>/dev/null || [[ -d $tree ]]
printf '%s\n' "$tree"
