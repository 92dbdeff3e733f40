//! Copies frames between the caller's memory and host buffers, in parallel: one thread is slower than the GPU.

use std::iter::zip;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use anyhow::Result;

use crate::error::make_thread_error;
use crate::format::{Format, PlaneLayout};
use crate::frame::PlanePointer;
use crate::runtime::Direction;

/// A smaller copy takes less time than waking a thread.
const BYTES_PER_WORKER: usize = 384 << 10;
/// Memory bandwidth limits the gain from more threads.
const MAX_WORKERS: usize = 8;
/// The unit of work that a thread claims.
const BYTES_PER_CHUNK: usize = 96 << 10;

/// One frame's copy. Threads claim chunks dynamically, so none waits for another to wake.
struct CopyJob {
    /// Each plane with its source and its destination.
    planes: Vec<(PlaneLayout, (PlanePointer, PlanePointer))>,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only x86 has the non-temporal copy"))]
    direction: Direction,
    chunk_count: usize,
    next_chunk: AtomicUsize,
    finished_count: AtomicUsize,
}

impl CopyJob {
    /// # Safety
    /// The requirements of [`FrameCopier::copy_frame`] must hold until every chunk has been copied.
    unsafe fn copy_chunks(&self) {
        let chunk_indices = std::iter::repeat_with(|| self.next_chunk.fetch_add(1, Ordering::Relaxed));
        for chunk in chunk_indices.take_while(|&chunk| chunk < self.chunk_count) {
            for (plane, (source, destination)) in &self.planes {
                let rows = plane.rows * chunk / self.chunk_count..plane.rows * (chunk + 1) / self.chunk_count;
                let get_row = |rows: &PlanePointer, row: usize| rows.first.wrapping_offset(row as isize * rows.stride);
                let pairs = rows.map(|row| (get_row(source, row), get_row(destination, row)));
                #[cfg(target_arch = "x86_64")]
                if self.direction == Direction::Upload && destination.first.addr().is_multiple_of(CACHE_LINE_BYTES) {
                    // SAFETY: as below, and the strides of the library's frames are multiples of a cache line.
                    unsafe { copy_non_temporal(pairs, plane.row_bytes) };
                    continue;
                }
                // SAFETY: the rows are valid, and each belongs to one chunk.
                pairs.for_each(|(source, destination)| unsafe { source.copy_to(destination, plane.row_bytes) });
            }
            self.finished_count.fetch_add(1, Ordering::Release);
        }
    }
}

#[cfg(target_arch = "x86_64")]
const CACHE_LINE_BYTES: usize = 64;

/// For rows that only the device will read: DMA is slow from lines in a CPU cache.
///
/// # Safety
/// Each source must hold `bytes`. Each destination must be aligned to a cache line, and padded to one.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_non_temporal(rows: impl Iterator<Item = (*mut u8, *mut u8)>, bytes: usize) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    let aligned_bytes = bytes / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    // SAFETY: guaranteed by the caller; the fence orders these stores before any later ones.
    unsafe {
        let copy_line = |source: *const u8, destination: *mut u8| {
            for (index, part) in source.cast::<[__m128i; 4]>().read_unaligned().into_iter().enumerate() {
                _mm_stream_si128(destination.cast::<__m128i>().add(index), part);
            }
        };
        for (source, destination) in rows {
            for offset in (0..aligned_bytes).step_by(CACHE_LINE_BYTES) {
                copy_line(source.add(offset), destination.add(offset));
            }
            if aligned_bytes < bytes {
                let mut last = [0; CACHE_LINE_BYTES];
                source.add(aligned_bytes).copy_to(last.as_mut_ptr(), bytes - aligned_bytes);
                copy_line(last.as_ptr(), destination.add(aligned_bytes));
            }
        }
        _mm_sfence();
    }
}

pub struct FrameCopier {
    workers: Option<rayon::ThreadPool>,
    threads: Vec<JoinHandle<()>>,
}

impl FrameCopier {
    pub fn new(format: &Format) -> Result<Self> {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let worker_count = (format.get_frame_bytes() / BYTES_PER_WORKER).min(core_count / 2).min(MAX_WORKERS);
        let mut threads = Vec::new();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(worker_count).spawn_handler(|worker| {
            threads.push(std::thread::Builder::new().name(crate::panic::THREAD_NAME.into()).spawn(|| worker.run())?);
            Ok(())
        });
        Ok(Self { workers: (worker_count > 0).then(|| pool.build()).transpose().map_err(make_thread_error)?, threads })
    }

    /// Runs `overlapped_work` on this thread while the workers start, and then joins them.
    ///
    /// # Safety
    /// Both sides must hold every row of `format`, and nothing else may use `destination` until this returns.
    /// The destination of an upload must be one of the library's frames.
    pub unsafe fn copy_frame(
        &self,
        format: &Format,
        (source, destination): (&[PlanePointer], &[PlanePointer]),
        direction: Direction,
        overlapped_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let planes = zip(format.planes(), zip(source.iter().copied(), destination.iter().copied())).collect();
        let chunk_count = format.get_frame_bytes().div_ceil(BYTES_PER_CHUNK);
        let job = Arc::new(CopyJob { planes, direction, chunk_count, next_chunk: 0.into(), finished_count: 0.into() });
        if let Some(pool) = &self.workers {
            for job in std::iter::repeat_n(job.clone(), pool.current_num_threads()) {
                // SAFETY: nothing below returns or unwinds before every chunk has been copied.
                pool.spawn(move || unsafe { job.copy_chunks() });
            }
        }
        let result = crate::panic::catch_panic(overlapped_work);
        // SAFETY: as above.
        unsafe { job.copy_chunks() };
        while job.finished_count.load(Ordering::Acquire) < chunk_count {
            std::thread::yield_now();
        }
        result
    }
}

impl Drop for FrameCopier {
    fn drop(&mut self) {
        // Dropping a pool does not join its threads, and the caller may be about to unload their code.
        self.workers = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
