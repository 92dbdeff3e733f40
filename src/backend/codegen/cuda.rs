//! Generates CUDA C++, with an IR pass for atomic operations.

use anyhow::Result;
use cubecl::CubeKernel;
use cubecl::ir::Scope;
use cubecl::ir::dialect::atomic::{AtomicIAddOp, AtomicUMaxOp};
use cubecl::ir::prelude::{Op, Operation, visit_all_ops_of_type};
use cubecl_cpp::cuda::ptx::InlinePtxOp;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};

use super::compiler::generate_source;
use crate::runtime::launch::Kernel;

/// CubeCL shuffles among `__activemask()`, which omits lanes that have not reconverged. The full mask waits for them.
const PRELUDE: &str = "#define __activemask() 0xffffffffu\n";

/// The entry point takes the buffers in order, then one struct of scalars.
pub fn generate_cuda(kernel: &Kernel) -> Result<String> {
    let (definition, mut options) = (kernel.define(), CompilationOptions::default());
    options.supports_features.grid_constants = true;
    replace_with_reductions::<AtomicIAddOp>(&definition.body, "add");
    replace_with_reductions::<AtomicUMaxOp>(&definition.body, "max");
    Ok(PRELUDE.to_owned() + &generate_source::<CppCompiler<cubecl_cpp::target::Cuda>>(definition, &options)?)
}

/// Turns each `T` whose result is unused into a PTX `red` on 32 bits of global memory, where all of the kernels'
/// atomics are. CubeCL would emit `atom.relaxed`, which uses generic addressing and returns a value.
fn replace_with_reductions<T: Op>(body: &Scope, operator: &str) {
    let (root, context, mut atomics) = (body.state().module.get_operation(), body.ctx_mut(), Vec::new());
    visit_all_ops_of_type::<T, _>(context, &mut atomics, root, |_, atomics, atomic| {
        atomics.push(atomic.get_operation())
    });
    atomics.retain(|atomic| !atomic.deref(context).has_use());
    for atomic in atomics {
        let ptx = format!("{{ .reg .u64 a; cvta.to.global.u64 a, $0; red.global.{operator}.u32 [a], $1; }}");
        let operands = atomic.deref(context).operands().collect();
        InlinePtxOp::new_volatile(context, None, ptx, operands).get_operation().insert_before(context, atomic);
        Operation::erase(atomic, context);
    }
}

#[cfg(test)]
mod tests {
    use cubecl::prelude::*;

    use crate::runtime::launch::{Kernel, KernelKey};

    #[cube]
    fn update_counters(counters: &mut [Atomic<u32>]) {
        counters[0].fetch_max(counters[1].fetch_add(1));
        counters[2].fetch_add(plane_shuffle_xor(UNIT_POS, 1));
    }

    #[test]
    fn unused_atomics_become_reductions_and_shuffles_use_the_redefined_mask() {
        let expand = std::sync::Arc::new(|builder: &mut KernelBuilder| {
            let counters = <&mut [Atomic<u32>]>::expand(&BufferCompilationArg { inplace: None }, builder);
            update_counters::expand(&builder.scope, counters);
        });
        let source = super::generate_cuda(&Kernel { key: KernelKey::new("update_counters", ()), expand }).unwrap();
        assert_eq!(["red.global.max", "red.global.add", "atom."].map(|text| source.matches(text).count()), [1, 1, 1]);
        assert!(source.contains("__shfl_xor_sync(__activemask(),"));
    }
}
