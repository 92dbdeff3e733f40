//! Option names, validation and parsed values. No device code.

mod choices;
mod config;
mod option_set;
mod table;
mod unused;

pub(crate) use choices::{Channels, DeviceKind};
pub(crate) use config::{CollabConfig, Config, FilterConfig, FrameSettings, GuideConfig, NlmeansConfig};
pub(crate) use option_set::CudaTarget;
pub use option_set::{LogLevel, Options};
pub use table::{OPTIONS, OptionSpec, Values};
