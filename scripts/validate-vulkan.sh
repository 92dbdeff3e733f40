#!/usr/bin/env bash
# Runs a command under the Vulkan validation layer. Fails if the layer reports anything, or never loads.
#
#   validate-vulkan.sh COMMAND [ARGUMENT...]
set -euo pipefail

directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT

# The layer logs to standard output. It announces itself there, because information messages are enabled.
cat >"$directory/vk_layer_settings.txt" <<'SETTINGS'
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.report_flags = error,warn,info
khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
SETTINGS
VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_SETTINGS_PATH=$directory/vk_layer_settings.txt \
    "$@" | tee "$directory/output"

if ! grep --quiet 'Khronos Validation Layer Active' "$directory/output"; then
    echo "The Vulkan validation layer did not load; install vulkan-validationlayers." >&2
    exit 1
fi
if grep --extended-regexp 'Validation (Error|Warning)' "$directory/output" >&2; then
    echo "The Vulkan validation layer reported the messages above." >&2
    exit 1
fi
