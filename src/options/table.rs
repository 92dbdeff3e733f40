//! The one table of options. The C API, the command line, the filter and the docs all follow it.

use std::path::PathBuf;

use strum::VariantNames;

use super::choices::{Algorithm, AutoOr, CentreWeight, Channels, DeviceKind, Dither, FieldMode, Prefilter, Preset};
use Values::{Choice, Path, Real, Whole};

/// The values that an option takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    /// A number from the first to the second.
    Real(f64, f64),
    /// An integer from the first to the second.
    Whole(u64, u64),
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A file name; empty for none.
    Path,
}

/// One option.
#[derive(Clone, Copy, Debug)]
pub struct OptionSpec {
    /// Its key.
    pub name: &'static str,
    /// The valid values, in addition to `auto` where that is the default.
    pub values: Values,
    /// Its value when unset.
    pub default: &'static str,
    /// Whether it can change between frames.
    pub live: bool,
    /// A one-line description.
    pub help: &'static str,
}

const fn make_fixed_spec(name: &'static str, values: Values, default: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec { name, values, default, live: false, help }
}

const fn make_live_spec(name: &'static str, values: Values, default: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec { name, values, default, live: true, help }
}

/// Defines [`OPTIONS`] and the struct that holds a parsed value for each of its rows.
macro_rules! define_options {
    ($($field:ident: $type:ty = $spec:expr,)*) => {
        /// Every option.
        pub const OPTIONS: &[OptionSpec] = &[$($spec),*];

        #[derive(Clone)]
        pub struct OptionValues {
            $(pub $field: $type,)*
        }

        impl Default for OptionValues {
            fn default() -> Self {
                Self { $($field: $spec.default.parse().expect("a default has its option's type"),)* }
            }
        }

        impl OptionValues {
            /// Returns false, and changes nothing, if `text` does not parse as the type of option `key`.
            pub fn parse_value(&mut self, key: &str, text: &str) -> bool {
                $(key == $spec.name && text.parse().map(|value| self.$field = value).is_ok())||*
            }
        }
    };
}

define_options! {
    strength: f32 = make_live_spec("strength", Real(0.0, 10.0), "1", "Multiplies the noise level that is filtered; 0 passes frames through"),
    luma: f32 = make_live_spec("luma", Real(0.0, 10.0), "1", "A further multiplier for luma; 0 leaves it untouched"),
    chroma: f32 = make_live_spec("chroma", Real(0.0, 10.0), "1", "A further multiplier for chroma; 0 leaves it untouched"),
    algo: Algorithm = make_fixed_spec("algo", Choice(Algorithm::VARIANTS), "collab", "Collaborative transform filter, NL-means on measured noise, or classic NL-means"),
    preset: Preset = make_fixed_spec("preset", Choice(Preset::VARIANTS), "medium", "Speed against quality; explicit options win"),
    sigma: AutoOr<f32> = make_live_spec("sigma", Real(0.0, 100.0), "auto", "Assume white noise of this level, in 8-bit units, instead of measuring it"),
    radius: AutoOr<usize> = make_fixed_spec("radius", Whole(0, 8), "auto", "Frames used on each side; 0 is spatial only"),
    motion: AutoOr<u8> = make_fixed_spec("motion", Whole(0, 1), "auto", "Follow motion between frames"),
    search: u32 = make_fixed_spec("search", Whole(0, 16), "2", "NL-means search radius"),
    patch: u32 = make_fixed_spec("patch", Whole(0, 16), "4", "NL-means patch radius"),
    h: f32 = make_fixed_spec("h", Real(0.01, 1000.0), "1.2", "Classic NL-means: weight = exp(-MSD / (h * strength)^2)"),
    self_weight: f32 = make_fixed_spec("self_weight", Real(0.0, 100.0), "1", "NL-means: multiplies the pixel's own weight"),
    centre: CentreWeight = make_fixed_spec("centre", Choice(CentreWeight::VARIANTS), "max", "NL-means: the pixel's own weight is its largest neighbour's, or 1"),
    channels: Channels = make_fixed_spec("channels", Choice(Channels::VARIANTS), "split", "NL-means distance: Y apart from U+V, all together, or each plane alone"),
    prefilter: Prefilter = make_fixed_spec("prefilter", Choice(Prefilter::VARIANTS), "none", "Match on a denoised copy, average the original"),
    bilateral_s: f32 = make_fixed_spec("bilateral_s", Real(0.1, 8.0), "2", "Spatial sigma of the bilateral prefilter, in pixels"),
    bilateral_r: f32 = make_fixed_spec("bilateral_r", Real(0.0, 255.0), "0", "Range sigma of the bilateral prefilter, in 8-bit units; 0 follows the noise"),
    pilot_strength: f32 = make_fixed_spec("pilot_strength", Real(0.0, 10.0), "1", "Strength of the NL-means prefilter"),
    reference: u8 = make_fixed_spec("ref", Whole(0, 1), "0", "Match on a second clip, supplied by the caller"),
    keep: f32 = make_live_spec("keep", Real(0.0, 1.0), "0", "Fraction of the removed noise to mix back"),
    depth: u32 = make_fixed_spec("depth", Choice(&["0", "8", "10", "12", "16"]), "0", "Bits per output sample; 0 is as the input"),
    dither: Dither = make_fixed_spec("dither", Choice(Dither::VARIANTS), "auto", "Repeatable dither where plain rounding would band"),
    first_frame: u64 = make_fixed_spec("first_frame", Whole(0, 1 << 53), "0", "The first frame's number in the whole video, for chunked encodes"),
    fields: FieldMode = make_fixed_spec("fields", Choice(FieldMode::VARIANTS), "auto", "Filter fields separately; auto does so for flagged frames that are combed"),
    device: DeviceKind = make_fixed_spec("device", Choice(DeviceKind::VARIANTS), "auto", "Back end; auto selects the best that works"),
    gpu: AutoOr<usize> = make_fixed_spec("gpu", Whole(0, 63), "auto", "Which of the back end's devices"),
    grain_table: PathBuf = make_fixed_spec("grain_table", Path, "", "Write an AV1 film grain table for what was removed to this file"),
}
