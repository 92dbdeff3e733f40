//! Runs CubeCL's source generators, and compiles a batch's kernels in parallel.

use std::collections::HashMap;

use anyhow::{Context, Result};
use cubecl::Compiler;
use cubecl::prelude::KernelDefinition;

use crate::error::make_thread_error;
use crate::panic::{THREAD_NAME, catch_panic};
use crate::runtime::{Batch, KernelKey, KernelLaunch};

/// Compilers recurse deeply on unrolled kernels.
const COMPILER_STACK_BYTES: usize = 64 << 20;

pub fn generate_source<C: Compiler + Default>(
    kernel: KernelDefinition,
    options: &C::CompilationOptions,
) -> Result<String> {
    Ok(C::default().compile(kernel, options)?.to_string())
}

/// Adds the kernels of `batch` that `kernels` lacks, with one thread to `compile` each. `load` runs on this thread.
pub fn compile_missing<C: Send, P>(
    kernels: &mut HashMap<KernelKey, P>,
    batch: &Batch,
    compile: impl Fn(&KernelLaunch) -> Result<C> + Sync,
    load: impl Fn(KernelKey, C) -> Result<P>,
) -> Result<()> {
    let launches = batch.iter_launches().map(|launch| (launch.kernel.key, launch));
    let missing: HashMap<_, _> = launches.filter(|(key, _)| !kernels.contains_key(key)).collect();
    std::thread::scope(|scope| {
        let mut jobs = Vec::new();
        for (key, launch) in missing {
            let thread = std::thread::Builder::new().name(THREAD_NAME.into()).stack_size(COMPILER_STACK_BYTES);
            jobs.push((
                key,
                thread.spawn_scoped(scope, || catch_panic(|| compile(launch))).map_err(make_thread_error)?,
            ));
        }
        for (key, job) in jobs {
            let program = job.join().expect("panics are caught on the thread").and_then(|code| load(key, code));
            kernels.insert(key, program.with_context(|| format!("compiling {}", key.name))?);
        }
        Ok(())
    })
}
