//! The parsers, included as source: instrumenting the whole library would compile CubeCL once more.

#![expect(dead_code, unused_imports, reason = "the rest of the library is not included")]

extern crate self as avdenoise;

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/format.rs"]
mod format;
#[path = "../../src/options/mod.rs"]
mod options;
#[path = "../../src/bin/avdenoise/y4m/mod.rs"]
mod y4m;

mod options_check;
mod y4m_check;

use error::ErrorKind;
use format::{Format, MAX_SIZE, Model, PlaneLayout, SampleType};
pub use options_check::check_options;
pub use y4m_check::check_y4m;
