//! The passes fail on code that they do not recognize. Every kernel test covers their normal output.

use rspirv::spirv::ImageFormat;

use super::spirv::compile_wgsl;
use super::texel_buffers::rebind_as_texel_buffers;

fn make_wgsl(scalars_name: &str, statement: &str) -> String {
    format!(
        "struct Info {{ scalars: array<u32, 2>, lengths: array<u32, 2> }}
        @group(0) @binding(1) var<storage, read_write> sums: array<atomic<i32>>;
        @group(0) @binding(0) var<storage, read_write> vectors: array<vec4<f32>>;
        @group(0) @binding(2) var<storage, read> {scalars_name}: Info;
        @compute @workgroup_size(1) fn main() {{
            vectors[{scalars_name}.scalars[1]] = vec4(f32(atomicAdd(&sums[0], 1)));
            {statement}
        }}"
    )
}

#[test]
fn texel_formats_are_in_binding_order() {
    let (_, formats) = rebind_as_texel_buffers(&compile_wgsl(&make_wgsl("info_var", "")).unwrap()).unwrap();
    assert_eq!(formats, [ImageFormat::Rgba32ui, ImageFormat::R32i]);
}

#[test]
fn a_renamed_parameter_block_or_a_read_of_buffer_lengths_is_an_error() {
    assert!(compile_wgsl(&make_wgsl("info", "")).unwrap_err().to_string().contains("no variable info_var"));
    assert!(compile_wgsl(&make_wgsl("info_var", "vectors[info_var.lengths[0]] = vec4(0.0);")).is_err());
}

#[test]
fn unsupported_buffer_accesses_are_errors() {
    for statement in ["vectors[0].x = 1.0;", "atomicXor(&sums[0], 1);", "vectors[arrayLength(&sums)] = vec4(0.0);"] {
        let error = rebind_as_texel_buffers(&compile_wgsl(&make_wgsl("info_var", statement)).unwrap()).unwrap_err();
        assert!(error.to_string().contains("not supported on a texel buffer"), "{statement}: {error}");
    }
}
