//! Converts a call of a `#[cube]` function to a [`KernelLaunch`] that any back end can compile and run.
//!
//! Kernels are compiled without bounds checks: each clamps its own coordinates.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::marker::PhantomData;
use std::sync::Arc;

use cubecl::ir::settings::{Dim3, ExecutionMode};
use cubecl::prelude::*;
use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::buffer::Buffer;

/// Lanes in every workgroup, all along x.
pub const WORKGROUP_SIZE: u32 = 128;
/// The size of a kernel's parameter block: its scalars, then the buffer lengths that CubeCL declares.
/// The lengths stay zero, because only bounds checks read them.
pub const SCALAR_WORDS: usize = 96;

/// The stages that `avdenoise_profile()` reports. The strings are API output, independent of module names.
#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
pub enum ProfileStage {
    #[strum(serialize = "gpu::clear")]
    Clear,
    #[strum(serialize = "picture::unpack")]
    Unpack,
    #[strum(serialize = "motion::flow")]
    Flow,
    #[strum(serialize = "motion::track")]
    Track,
    #[strum(serialize = "motion::pool")]
    SmoothVectors,
    #[strum(serialize = "scene::link")]
    CompareFrames,
    #[strum(serialize = "noise::blocks")]
    MeasureNoise,
    #[strum(serialize = "collab::group")]
    Group,
    #[strum(serialize = "collab::shrink")]
    Shrink,
    #[strum(serialize = "collab::merge")]
    Merge,
    #[strum(serialize = "collab::accumulate")]
    Aggregate,
    #[strum(serialize = "nlmeans::align")]
    NlmeansAlign,
    #[strum(serialize = "nlmeans::weigh")]
    NlmeansAccumulate,
    #[strum(serialize = "nlmeans::bilateral")]
    Bilateral,
    #[strum(serialize = "picture::ring")]
    StoreFiltered,
    #[strum(serialize = "picture::drift")]
    ResidualMean,
    #[strum(serialize = "picture::pack")]
    Pack,
    #[cfg(feature = "grain")]
    #[strum(serialize = "grain::removed")]
    SampleGrain,
    /// Self-tests and unit tests, which no profile includes.
    Test,
}

/// Identifies the generated code of a kernel within one build of the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelKey {
    pub name: &'static str,
    variant_hash: u64,
}

impl KernelKey {
    pub fn new(name: &'static str, variant: impl Hash) -> Self {
        Self { name, variant_hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(variant) }
    }

    pub fn get_entry_point(&self) -> String {
        format!("{}_kernel", self.name)
    }
}

/// A kernel function with its compile-time arguments.
#[derive(Clone)]
pub struct Kernel {
    pub key: KernelKey,
    pub expand: Arc<dyn Fn(&mut KernelBuilder) + Send + Sync>,
}

/// Keeps CubeCL from reading `cubecl.toml` in the working directory. Must precede any other use of CubeCL.
pub fn configure_cubecl() {
    CubeClRuntimeConfig::storage().lock().get_or_insert_default();
}

impl KernelMetadata for Kernel {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.key).cube_dim(Dim3::new_1d(WORKGROUP_SIZE)).mode(ExecutionMode::Unchecked)
    }

    fn address_type(&self) -> ElemType {
        AddressType::U32.unsigned_type()
    }
}

impl CubeKernel for Kernel {
    fn define(&self) -> KernelDefinition {
        configure_cubecl();
        let settings = KernelSettings::new(Dim3::new_1d(WORKGROUP_SIZE), ExecutionMode::Unchecked, AddressType::U32);
        let mut builder = KernelBuilder::new(settings.kernel_name(self.key.get_entry_point()));
        (self.expand)(&mut builder);
        builder.build()
    }
}

#[derive(Clone)]
pub struct Binding {
    pub buffer: Buffer,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code, reason = "only Vulkan places barriers"))]
    pub is_written: bool,
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub bindings: Vec<Binding>,
    pub scalars: Vec<u32>,
}

#[derive(Clone)]
pub struct KernelLaunch {
    pub kernel: Kernel,
    pub stage: ProfileStage,
    pub workgroup_counts: [u32; 3],
    pub arguments: Arguments,
}

impl KernelLaunch {
    /// `lane_counts` is the grid size in lanes. Its x is rounded up to whole workgroups.
    pub fn new(kernel: Kernel, stage: ProfileStage, lane_counts: [u32; 3], mut arguments: Arguments) -> Self {
        assert!(arguments.scalars.len() + 2 * arguments.bindings.len() < SCALAR_WORDS);
        arguments.scalars.resize(SCALAR_WORDS, 0);
        let [x, y, z] = lane_counts;
        Self { kernel, stage, workgroup_counts: [x.div_ceil(WORKGROUP_SIZE), y, z], arguments }
    }
}

/// A buffer that a kernel only reads.
pub struct Read<'a>(pub &'a Buffer);
/// A buffer that a kernel writes, and may read.
pub struct Write<'a>(pub &'a Buffer);

/// A value passed to [`launch!`].
pub trait Argument {
    /// Represents the argument during code generation, without its value.
    type Placeholder;
    fn bind(self, arguments: &mut Arguments) -> Self::Placeholder;
}

/// Declares an argument as the type `E` that the kernel's signature requires.
pub trait Declare<E> {
    fn declare(&self, builder: &mut KernelBuilder) -> E;
}

/// A 32-bit scalar, or a struct of them defined by [`parameters!`].
pub trait Parameter: CubeType {
    fn write_words(&self, words: &mut Vec<u32>);
    fn expand(builder: &mut KernelBuilder) -> Self::ExpandType;
}

// The placeholder's type makes `Read` for a `&mut [T]` parameter a compile error.
macro_rules! impl_buffer_argument {
    ($argument:ident, $is_written:literal $(, $mutable:tt)?) => {
        impl Argument for $argument<'_> {
            type Placeholder = BufferPlaceholder<$is_written>;
            fn bind(self, arguments: &mut Arguments) -> Self::Placeholder {
                arguments.bindings.push(Binding { buffer: self.0.clone(), is_written: $is_written });
                BufferPlaceholder
            }
        }

        impl<T: CubePrimitive> Declare<&'static $($mutable)? NativeExpand<[T]>> for BufferPlaceholder<$is_written> {
            fn declare(&self, builder: &mut KernelBuilder) -> &'static $($mutable)? NativeExpand<[T]> {
                <&'static $($mutable)? [T] as LaunchArg>::expand(&BufferCompilationArg { inplace: None }, builder)
            }
        }
    };
}
pub struct BufferPlaceholder<const IS_WRITTEN: bool>;
impl_buffer_argument!(Read, false);
impl_buffer_argument!(Write, true, mut);

impl<P: Parameter> Argument for P {
    type Placeholder = PhantomData<P>;
    fn bind(self, arguments: &mut Arguments) -> PhantomData<P> {
        self.write_words(&mut arguments.scalars);
        PhantomData
    }
}

impl<P: Parameter> Declare<P::ExpandType> for PhantomData<P> {
    fn declare(&self, builder: &mut KernelBuilder) -> P::ExpandType {
        P::expand(builder)
    }
}

// CubeCL groups scalars by type. Passing each as a `u32` keeps them in argument order.
macro_rules! impl_scalar_parameter {
    ($($scalar:ty),*) => {$(
        impl Parameter for $scalar {
            fn write_words(&self, words: &mut Vec<u32>) {
                words.push(bytemuck::cast(*self));
            }
            fn expand(builder: &mut KernelBuilder) -> NativeExpand<Self> {
                let word = <u32 as LaunchArg>::expand(&(), builder);
                Self::__expand_reinterpret(&builder.scope, word)
            }
        }
    )*};
}
impl_scalar_parameter!(u32, i32, f32);

/// Defines a struct that host code fills and kernels take as one run-time argument.
macro_rules! parameters {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        #[derive(CubeType, Clone, Copy, Debug, Default, PartialEq)]
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $crate::runtime::launch::Parameter for $name {
            fn write_words(&self, words: &mut Vec<u32>) {
                $($crate::runtime::launch::Parameter::write_words(&self.$field, words);)*
            }
            fn expand(builder: &mut KernelBuilder) -> Self::ExpandType {
                type Expanded = <$name as CubeType>::ExpandType;
                Expanded { $($field: <$type as $crate::runtime::launch::Parameter>::expand(builder),)* }
            }
        }
    };
}

/// Enqueues a kernel: `launch!(queue, ProfileStage variant, lane_counts, kernel { name: value, .. }, variant)`.
///
/// Arguments are in the kernel's order. `variant` is its one `#[comptime]` parameter, if any.
macro_rules! launch {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    (
        $queue:expr, $stage:ident, $lane_counts:expr,
        $kernel:ident { $($name:ident $(: $value:expr)?),* $(,)? } $(, $variant:ident)?
    ) => {{
        use $crate::runtime::launch::{Argument, Arguments, Declare, Kernel, KernelKey, KernelLaunch, ProfileStage};
        let (lane_counts, mut arguments) = ($lane_counts, Arguments::default());
        let ($($name,)*) = ($(Argument::bind($crate::runtime::launch!(@value $name $($value)?), &mut arguments),)*);
        let kernel = Kernel {
            key: KernelKey::new(stringify!($kernel), (module_path!(), $($variant)?)),
            expand: std::sync::Arc::new(move |builder: &mut KernelBuilder| {
                $(let $name = Declare::declare(&$name, builder);)*
                $kernel::expand(&builder.scope, $($name,)* $($variant)?);
            }),
        };
        $queue.enqueue_launch(KernelLaunch::new(kernel, ProfileStage::$stage, lane_counts, arguments));
    }};
}

pub(crate) use {launch, parameters};
