#!/usr/bin/env bash
# Assembles the patch series for one FFmpeg tree, and prints its directory.
#
#   series.sh 9.0|8.1|7.1        a pinned release, into build/patches/RELEASE
#   series.sh TREE OUTPUT_DIR    any unpatched tree, which is only read
#
# The hunks are shared by all releases. Each patch is regenerated against the
# tree, so that it applies there with no offset.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

case $# in
    1) tree=$("$patch_dir/fetch.sh" "$1") output_dir=$build_dir/patches/$1 ;;
    2) tree=$1 output_dir=$2 ;;
    *) exit_with_error "usage: series.sh RELEASE, or series.sh TREE OUTPUT_DIR" ;;
esac
filter=libavfilter/vf_avdenoise.c
[[ -f $tree/libavfilter/allfilters.c ]] || exit_with_error "$tree is not an FFmpeg source tree"
[[ ! -e $tree/$filter ]] || exit_with_error "$tree is already patched; pass an unpatched tree"

# FFmpeg 7.1 defines a filter as a plain AVFilter. Nothing else differs.
adapt_to_release() {
    if grep -q '^extern const FFFilter' "$tree/libavfilter/allfilters.c"; then
        cat "$1"
    else
        sed -e 's/const FFFilter /const AVFilter /' -e 's/^    \.p\.\([a-z_]*\) /    .\1   /' "$1"
    fi
}

print_diff() {
    local file=$1 old_file=$work_dir/a/$1 label=a/$1
    printf 'diff --git a/%s b/%s\n' "$file" "$file"
    if [[ ! -e $old_file ]]; then
        echo 'new file mode 100644'
        old_file=/dev/null label=/dev/null
    fi
    diff -up --label "$label" --label "b/$file" "$old_file" "$work_dir/b/$file" || [[ $? == 1 ]]
}

work_dir=$(mktemp -d)
trap 'rm -rf "$work_dir"' EXIT
mkdir -p -- "$output_dir"

for hunks in "$patch_dir"/hunks/*.patch; do
    name=${hunks##*/}
    rm -rf "$work_dir/a" "$work_dir/b"
    copy_patched_files "$tree" "$work_dir/a" "$hunks"
    cp -R "$work_dir/a" "$work_dir/b"
    adapt_to_release "$hunks" | patch -p1 --silent --forward --no-backup-if-mismatch -d "$work_dir/b" >&2 ||
        exit_with_error "$name does not apply to $tree; FFmpeg 7.1, 8.1 and 9.0 are supported"
    if [[ $name == 0001-* ]]; then
        adapt_to_release "$patch_dir/vf_avdenoise.c" >"$work_dir/b/$filter"
    fi

    {
        sed '/^---$/q' "$hunks"
        (cd "$work_dir/b" && find . -type f) | LC_ALL=C sort | while IFS= read -r file; do
            print_diff "${file#./}"
        done
    } >"$output_dir/$name"
done
printf '%s\n' "$output_dir"
