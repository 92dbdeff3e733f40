//! Reads the header and the frames of a stream.

use std::io::{BufRead, BufReader, IoSliceMut, Read};

use anyhow::{Context, Result, bail, ensure};
use avdenoise::PlaneLayout;

use super::header::{Header, MAGIC};

const MAX_LINE_BYTES: usize = 4096;
const PLAIN_FRAME_LINE: &[u8] = b"FRAME\n";

/// Memory for one frame of the stream's format.
pub trait FrameBuffer {
    fn get_plane(&mut self, index: usize) -> (&mut [u8], PlaneLayout);
}

/// One Y4M stream.
pub struct Y4mReader<R> {
    reader: BufReader<R>,
    name: String,
    pub header: Header,
    pub frames_read: u64,
}

/// Fails if a line that starts with `keyword` is too long.
fn read_line(reader: &mut impl BufRead, keyword: &str) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)?;
    let is_too_long = line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") && line.starts_with(keyword.as_bytes());
    ensure!(!is_too_long, "the {keyword} line does not end within the limit of {MAX_LINE_BYTES} bytes");
    Ok(line)
}

impl<R: Read> Y4mReader<R> {
    /// `name` is for messages.
    pub fn open(source: R, name: String) -> Result<Self> {
        let mut reader = BufReader::new(source);
        let line = read_line(&mut reader, MAGIC).with_context(|| format!("can't read {name}"))?;
        ensure!(!line.is_empty(), "{name} is empty");
        let Some(tags) = line.strip_prefix(MAGIC.as_bytes()) else {
            bail!("{name} is not Y4M; `ffmpeg -i FILE -f yuv4mpegpipe -strict -1 -` makes it from any video");
        };
        let tags = tags.strip_suffix(b"\n").with_context(|| format!("{name}: the header does not end"))?;
        let header = Header::parse(&String::from_utf8_lossy(tags)).with_context(|| name.clone())?;
        Ok(Self { reader, name, header, frames_read: 0 })
    }

    /// The number of frames in a stream of `byte_count` bytes, if they have no tags.
    pub fn estimate_frame_count(&self, byte_count: u64) -> u64 {
        let samples: usize = self.header.format.planes().iter().map(|plane| plane.rows * plane.row_bytes).sum();
        byte_count / (PLAIN_FRAME_LINE.len() + samples) as u64
    }

    /// Fills `frame` and returns its `FRAME` line; none at the end of the stream.
    pub fn read(&mut self, frame: &mut impl FrameBuffer) -> Result<Option<Vec<u8>>> {
        let line =
            self.read_frame(frame).with_context(|| format!("{}, after {} frames", self.name, self.frames_read))?;
        self.frames_read += u64::from(line.is_some());
        Ok(line)
    }

    fn read_frame(&mut self, frame: &mut impl FrameBuffer) -> Result<Option<Vec<u8>>> {
        const TRUNCATED: &str = "the stream is truncated";
        let line = read_line(&mut self.reader, "FRAME")?;
        match line.as_slice() {
            [] => return Ok(None),
            [b'F', b'R', b'A', b'M', b'E', b'\n'] | [b'F', b'R', b'A', b'M', b'E', b' ', .., b'\n'] => {}
            start if PLAIN_FRAME_LINE.starts_with(start) || start.starts_with(b"FRAME ") => bail!(TRUNCATED),
            _ => bail!("FRAME is missing; the stream is damaged, or its header is wrong"),
        }
        for index in 0..self.header.format.planes().len() {
            let (bytes, layout) = frame.get_plane(index);
            let rows = bytes.chunks_mut(layout.stride).map(|row| IoSliceMut::new(&mut row[..layout.row_bytes]));
            let mut rows = &mut rows.collect::<Vec<_>>()[..];
            while !rows.is_empty() {
                let count = self.reader.read_vectored(rows)?;
                ensure!(count > 0, TRUNCATED);
                IoSliceMut::advance_slices(&mut rows, count);
            }
        }
        Ok(Some(line))
    }
}
