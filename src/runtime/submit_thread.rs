//! Submits batches to a back end from a dedicated thread. A driver takes as long to accept a frame's
//! launches as a fast GPU takes to run them, and the caller's thread has the next frame to prepare.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, MutexGuard, OnceLock, mpsc};
use std::thread::JoinHandle;

use anyhow::Result;

use super::backend::{Backend, DeviceInfo, Fence};
use super::batch::Batch;
use super::exit_guard::ExitGuard;
use super::launch::KernelKey;
use crate::error::{TypedError, make_thread_error};
use crate::panic::{THREAD_NAME, catch_panic};
use crate::sync::Mutex;

struct Submission {
    /// Holding the batch keeps the pool from reusing its buffers.
    batch: Batch,
    fence: OnceLock<Result<Box<dyn Fence>, TypedError>>,
}

impl Submission {
    fn is_complete(&self) -> Result<bool> {
        self.fence.get().map_or(Ok(false), |fence| fence.as_ref().map_err(TypedError::clone)?.is_signaled())
    }

    fn wait_complete(&self) -> Result<()> {
        self.fence.wait().as_ref().map_err(TypedError::clone)?.wait_signaled()
    }
}

struct SubmitState {
    backend: Mutex<Box<dyn Backend>>,
    /// Later batches would read what a failed one never wrote, so they fail too.
    failure: OnceLock<TypedError>,
}

impl SubmitState {
    fn submit(&self, submission: &Submission) {
        submission.fence.get_or_init(|| match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => catch_panic(|| self.backend.lock().submit(&submission.batch))
                .map_err(|error| self.failure.get_or_init(|| TypedError::from_error(&error)).clone()),
        });
    }
}

type Job = (Arc<Submission>, ExitGuard);

pub struct SubmitThread {
    thread: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    /// Declared before `running`, because dropping the back end waits for the work that uses those buffers.
    state: Arc<SubmitState>,
    running: VecDeque<Arc<Submission>>,
    pub retired_count: u64,
    compiled_kernels: HashSet<KernelKey>,
    /// A copy, so that reading it does not take the back end's lock.
    pub info: DeviceInfo,
}

impl SubmitThread {
    pub fn new(backend: Box<dyn Backend>) -> Result<Self> {
        let info = backend.info().clone();
        let state = Arc::new(SubmitState { backend: Mutex::new(backend), failure: OnceLock::new() });
        let ((sender, jobs), thread_state) = (mpsc::channel::<Job>(), state.clone());
        let thread = std::thread::Builder::new()
            .name(THREAD_NAME.into())
            .spawn(move || jobs.into_iter().for_each(|job| thread_state.submit(&job.0)))
            .map_err(make_thread_error)?;
        let (running, compiled_kernels) = Default::default();
        Ok(Self { thread: Some((sender, thread)), state, running, retired_count: 0, compiled_kernels, info })
    }

    pub fn lock_backend(&self) -> MutexGuard<'_, Box<dyn Backend>> {
        self.state.backend.lock()
    }

    pub fn get_submitted_count(&self) -> u64 {
        self.retired_count + self.running.len() as u64
    }

    /// A failure may be reported only when the batch is retired.
    pub fn submit(&mut self, batch: Batch) -> Result<()> {
        let compiled_count = self.compiled_kernels.len();
        self.compiled_kernels.extend(batch.iter_launches().map(|launch| launch.kernel.key));
        let needs_compilation = self.compiled_kernels.len() > compiled_count;
        // Copies on the caller's stream must be enqueued there before this call returns.
        let can_defer = !batch.uses_caller_stream() && !needs_compilation;

        let submission = Arc::new(Submission { batch, fence: OnceLock::new() });
        if can_defer && let Some(exit_guard) = ExitGuard::acquire(&self.info.name) {
            let (sender, _) = self.thread.as_ref().expect("the thread exists until the drop");
            sender.send((submission.clone(), exit_guard)).expect("panics are caught on the thread");
        } else {
            if let Some(previous) = self.running.back() {
                previous.fence.wait();
            }
            self.state.submit(&submission);
        }
        self.running.push_back(submission.clone());
        if needs_compilation {
            // Lavapipe compiles during execution, and crashes if the process exits meanwhile.
            submission.wait_complete()?;
        }
        self.state.failure.get().map_or(Ok(()), |failure| Err(failure.clone().into()))
    }

    /// Releases the oldest batch if it has completed; false if it has not, or if there is none.
    pub fn retire_oldest(&mut self, wait: bool) -> Result<bool> {
        let Some(oldest) = self.running.front() else { return Ok(false) };
        if wait {
            oldest.wait_complete()?;
        } else if !oldest.is_complete()? {
            return Ok(false);
        }
        self.running.pop_front();
        self.retired_count += 1;
        Ok(true)
    }
}

impl Drop for SubmitThread {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
