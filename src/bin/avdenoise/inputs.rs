//! Reads the input and its reference directly into the library's upload buffers.

use anyhow::{Result, bail, ensure};
use avdenoise::{Format, InputFrame, PlaneLayout};

use crate::stream::Stream;
use crate::y4m::{FrameBuffer, Header, Y4mReader};

impl FrameBuffer for InputFrame {
    fn get_plane(&mut self, index: usize) -> (&mut [u8], PlaneLayout) {
        self.plane_mut(index)
    }
}

/// Buffers for a frame, and for its reference if there is one.
pub struct InputPair {
    pub main: InputFrame,
    pub reference: Option<InputFrame>,
}

pub struct Frame {
    pub buffers: InputPair,
    pub line: Vec<u8>,
    pub is_interlaced: bool,
}

/// The input and its reference, read in lockstep.
pub struct Inputs {
    main: Y4mReader<Stream>,
    reference: Option<Y4mReader<Stream>>,
    /// From the size of a file; a pipe has none.
    pub estimated_frame_count: Option<u64>,
}

impl Inputs {
    pub fn open(main: Stream, reference: Option<Stream>) -> Result<Self> {
        let byte_count = main.file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        let open_reader = |stream: Stream| {
            let name = stream.name.clone();
            Y4mReader::open(stream, name)
        };
        let (main, reference) = (open_reader(main)?, reference.map(open_reader).transpose()?);
        if let Some(reference) = &reference {
            let (main_format, reference_format) = (main.header.format, reference.header.format);
            let Format { full_range, time_base, .. } = main_format;
            ensure!(
                main_format == Format { full_range, time_base, ..reference_format },
                "the reference must have the input's size and colour space\n  input:     {}  reference: {}",
                main.header.format_line(&main_format)?,
                reference.header.format_line(&reference_format)?.trim_end()
            );
        }
        let estimated_frame_count = byte_count.map(|byte_count| main.estimate_frame_count(byte_count));
        Ok(Self { main, reference, estimated_frame_count })
    }

    pub fn header(&self) -> &Header {
        &self.main.header
    }

    pub fn has_reference(&self) -> bool {
        self.reference.is_some()
    }

    pub fn read(&mut self, mut buffers: InputPair) -> Result<Option<Frame>> {
        let line = self.main.read(&mut buffers.main)?;
        if let (Some(reader), Some(frame)) = (&mut self.reference, &mut buffers.reference) {
            match (&line, reader.read(frame)?) {
                (Some(_), None) => {
                    bail!("the reference is shorter than the input: it has {} frames", reader.frames_read)
                }
                (None, Some(_)) => bail!("the reference is longer than the input's {} frames", self.main.frames_read),
                _ => {}
            }
        }
        Ok(line.map(|line| Frame { buffers, is_interlaced: self.header().is_interlaced(&line), line }))
    }
}
