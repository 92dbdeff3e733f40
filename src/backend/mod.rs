//! The implementations of [`crate::runtime::Backend`].
//!
//! The native CUDA and Vulkan back ends use CubeCL only as a compiler, which lets them overlap transfers
//! and run in a caller's CUDA context. The portable back end uses CubeCL's own runtimes.

mod codegen;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(any(feature = "wgpu", feature = "cubecl-cuda"))]
pub mod portable;
#[cfg(feature = "wgpu")]
pub mod vulkan;
