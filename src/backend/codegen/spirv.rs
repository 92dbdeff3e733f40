//! From a kernel to SPIR-V, through WGSL and naga's IR.

use anyhow::{Context, Result, anyhow};
use cubecl::CubeKernel;
use cubecl_wgpu::WgslCompiler;
use naga::back::spv;
use naga::valid::{Capabilities, ShaderStages, SubgroupOperationSet, ValidationFlags, Validator};
use naga::{AddressSpace, Handle, Module, Scalar, Span, StructMember, Type, TypeInner};

use super::compiler::generate_source;
use crate::runtime::launch::{Kernel, SCALAR_WORDS};

/// CubeCL's name for the parameter block.
const SCALARS_VARIABLE: &str = "info_var";

/// Buffers are bound in order from 0, then the scalars as a uniform buffer.
pub fn generate_spirv(kernel: &Kernel) -> Result<Vec<u32>> {
    compile_wgsl(&generate_source::<WgslCompiler>(kernel.define(), &Default::default())?)
}

pub(super) fn compile_wgsl(source: &str) -> Result<Vec<u32>> {
    let mut module = naga::front::wgsl::parse_str(source).map_err(|error| anyhow!(error.emit_to_string(source)))?;
    make_scalars_uniform(&mut module)?;
    let module_info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .subgroup_stages(ShaderStages::COMPUTE)
        .subgroup_operations(SubgroupOperationSet::all())
        .validate(&module)
        .map_err(|error| anyhow!(error.emit_to_string(source)))?;
    // The kernels clamp their own coordinates, and their loops terminate.
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::empty(),
        force_loop_bounding: false,
        ..Default::default()
    };
    Ok(spv::write_vec(&module, &module_info, &options, None)?)
}

/// CubeCL puts scalars in a storage buffer, which costs a GPU a load and a register for each.
///
/// A uniform array has a 16-byte stride, so the array becomes a struct, which constant indices address
/// in the same way. Any other access to the block fails validation.
fn make_scalars_uniform(module: &mut Module) -> Result<()> {
    let mut insert_type = |inner| module.types.insert(Type { name: None, inner }, Span::UNDEFINED);
    let make_struct = |ty: Handle<Type>, member_count: u32| TypeInner::Struct {
        members: (0..member_count).map(|i| StructMember { name: None, ty, binding: None, offset: 4 * i }).collect(),
        span: 4 * SCALAR_WORDS as u32,
    };
    let word = insert_type(TypeInner::Scalar(Scalar::U32));
    let words = insert_type(make_struct(word, SCALAR_WORDS as u32));
    let block = insert_type(make_struct(words, 1));
    let (_, variable) = (module.global_variables.iter_mut())
        .find(|(_, variable)| variable.name.as_deref() == Some(SCALARS_VARIABLE))
        .with_context(|| format!("the generated WGSL has no variable {SCALARS_VARIABLE}"))?;
    (variable.space, variable.ty) = (AddressSpace::Uniform, block);
    Ok(())
}
