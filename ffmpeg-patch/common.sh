# shellcheck shell=bash
# Variables and functions common to the scripts in this directory. Source it; do not run it.

patch_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build_dir=${BUILD_DIR:-$(dirname "$patch_dir")/build}
mkdir -p -- "$build_dir"
build_dir=$(cd -- "$build_dir" && pwd)

log_message() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
exit_with_error() { log_message "$@"; exit 1; }

# Preserves the mtime of an identical file, so that make does not rebuild its dependents.
copy_if_changed() { cmp -s -- "$1" "$2" || cp -- "$1" "$2"; }

# Copies the files that the patches $3... change from the tree $1 into $2.
copy_patched_files() {
    local source_dir=$1 destination_dir=$2 file
    shift 2
    while IFS= read -r file; do
        mkdir -p -- "$destination_dir/$(dirname "$file")"
        cp -- "$source_dir/$file" "$destination_dir/$file"
        chmod u+w -- "$destination_dir/$file"
    done < <(sed -n 's|^--- a/||p' "$@" | sort -u)
}
