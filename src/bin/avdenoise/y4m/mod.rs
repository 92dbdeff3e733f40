//! Parses Y4M from any reader into any buffers, so that it can be fuzzed without a device.

mod header;
mod reader;

pub use header::Header;
pub use reader::{FrameBuffer, Y4mReader};
