//! The values of enumerated options. A variant's name in snake case is its option value.

use std::str::FromStr;

use strum::{EnumString, IntoStaticStr, VariantNames};

macro_rules! define_choices {
    ($($name:ident { $($variant:ident),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variant),* }
    )*};
}

define_choices! {
    Algorithm { Collab, NlmeansHq, Nlmeans }
    Preset { Veryfast, Fast, Medium, Slow, Veryslow }
    CentreWeight { Max, One }
    Channels { Split, Joint, Separate }
    Prefilter { None, Bilateral, Nlmeans }
    Dither { Auto, None }
    FieldMode { Auto, Progressive, Interlaced }
    DeviceKind { Auto, Cuda, Vulkan, Metal, Dx12, Cpu, Wgpu, CubeclCuda }
}

/// A number, or `None` for `auto`.
#[derive(Clone, Copy)]
pub struct AutoOr<T>(pub Option<T>);

impl<T: FromStr> FromStr for AutoOr<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (text != "auto").then(|| text.parse()).transpose().map(Self)
    }
}
