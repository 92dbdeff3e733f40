//! Generates device code from kernels. No other module modifies generated code.

mod compiler;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "wgpu")]
mod spirv;
#[cfg(all(test, feature = "wgpu"))]
mod tests;
#[cfg(feature = "wgpu")]
mod texel_buffers;

pub use compiler::compile_missing;
#[cfg(feature = "cuda")]
pub use cuda::generate_cuda;
#[cfg(feature = "wgpu")]
pub use {spirv::generate_spirv, texel_buffers::rebind_as_texel_buffers};
