//! A validated set of option values, with the logger and the caller's CUDA context.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::table::{OPTIONS, OptionSpec, OptionValues, Values};
use super::unused::describe_unused_options;
use crate::error::{require, typed_error};

/// The severity of a log message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    /// Something that the user may want to fix, such as running without a GPU.
    Warning,
    /// The device that was selected.
    Info,
}

/// A CUDA context and stream of the caller's, as addresses.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) struct CudaTarget {
    pub context: usize,
    pub stream: usize,
}

type Logger = Arc<dyn Fn(LogLevel, &str) + Send + Sync>;

/// A set of checked option values; [`OPTIONS`] lists the keys.
#[derive(Clone, Default)]
pub struct Options {
    pub(super) values: OptionValues,
    logger: Option<Logger>,
    pub(crate) cuda: Option<CudaTarget>,
}

impl Options {
    /// Sets one option from text. An invalid value changes nothing.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        let spec = find_spec(key)?;
        let is_in_range = value == spec.default
            || match spec.values {
                Values::Real(low, high) => value.parse().is_ok_and(|number| (low..=high).contains(&number)),
                Values::Whole(low, high) => value.parse().is_ok_and(|number| (low..=high).contains(&number)),
                Values::Choice(words) => words.contains(&value),
                Values::Path => true,
            };
        let is_accepted = is_in_range && self.values.parse_value(key, value);
        require!(is_accepted, Argument, "{key}={value} is not valid; {key} must be {spec}");
        Ok(self)
    }

    /// Sets the `grain_table` option to a path, which need not be UTF-8.
    pub fn set_grain_table(&mut self, path: &Path) -> &mut Self {
        self.values.grain_table = path.into();
        self
    }

    /// Sends the library's few messages to `logger`, always on the calling thread.
    pub fn set_logger(&mut self, logger: impl Fn(LogLevel, &str) + Send + Sync + 'static) -> &mut Self {
        self.logger = Some(Arc::new(logger));
        self
    }

    /// Makes frames device pointers in a `CUcontext`, copied in order on a `CUstream` (or null).
    ///
    /// # Safety
    /// The context and the stream must outlive every denoiser opened with these options.
    pub unsafe fn set_cuda(&mut self, context: *mut libc::c_void, stream: *mut libc::c_void) -> &mut Self {
        self.cuda = Some(CudaTarget { context: context as usize, stream: stream as usize });
        self
    }

    pub(crate) fn set_live(&mut self, key: &str, value: &str) -> Result<()> {
        if !find_spec(key)?.live {
            let live = join_names(OPTIONS.iter().filter(|spec| spec.live));
            return Err(typed_error!(Argument, "{key} can't change while frames flow; only {live} can"));
        }
        self.set(key, value).map(drop)
    }

    pub(crate) fn log_unused_options(&self) {
        describe_unused_options(&self.values).for_each(|message| self.log(LogLevel::Warning, &message));
    }

    pub(crate) fn log(&self, level: LogLevel, message: &str) {
        if let Some(logger) = &self.logger {
            logger(level, message);
        }
    }
}

fn join_names<'a>(specs: impl Iterator<Item = &'a OptionSpec>) -> String {
    specs.map(|spec| spec.name).collect::<Vec<_>>().join(", ")
}

fn find_spec(key: &str) -> Result<&'static OptionSpec> {
    OPTIONS.iter().find(|spec| spec.name == key).ok_or_else(|| {
        typed_error!(Argument, "there is no option '{key}'; the options are {}", join_names(OPTIONS.iter()))
    })
}

/// Describes the valid values.
impl fmt::Display for OptionSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let auto = if self.default == "auto" { "auto, or " } else { "" };
        match self.values {
            Values::Real(low, high) => write!(f, "{auto}{low} to {high}"),
            Values::Whole(low, high) => write!(f, "{auto}a whole number from {low} to {high}"),
            Values::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Values::Path => f.write_str("a file name"),
        }
    }
}
