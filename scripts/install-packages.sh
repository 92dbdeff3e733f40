#!/usr/bin/env bash
# Installs the Debian packages that a job needs and that are missing, and prints their names.
#
#   install-packages.sh demo|test|ci
set -euo pipefail

packages=(build-essential pkg-config nasm zlib1g-dev ca-certificates curl xz-utils libvulkan1 mesa-vulkan-drivers)
test_packages=(cmake ffmpeg git libaom-dev librav1e-dev python3-venv vulkan-validationlayers)
case ${1:-} in
    demo) packages+=(libaom-dev libdav1d-dev libx264-dev) ;;
    test) packages+=("${test_packages[@]}") ;;
    ci) packages+=("${test_packages[@]}" procps shellcheck) ;;
    *) echo "usage: install-packages.sh demo|test|ci" >&2; exit 2 ;;
esac

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian; make sure that its equivalents of these are installed: ${packages[*]}" >&2
    exit
fi

missing_packages=()
for package in "${packages[@]}"; do
    status=$(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) || true
    [[ " $status" == *" installed "* ]] || missing_packages+=("$package")
done
((${#missing_packages[@]})) || exit 0

echo "Installing missing packages: ${missing_packages[*]}" >&2
root_prefix=()
((EUID == 0)) || root_prefix=(sudo)
"${root_prefix[@]}" apt-get -qq update
"${root_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing_packages[@]}"
